"""Detection of a wrong column order, for a model without column names."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import explainers as ex
from explainers.sources.source import TableOptions, open_source
from tests.support.helpers import make_numeric_dataset

MODELS = {
    "thresholds": lambda: RandomForestClassifier(20, random_state=0),
    "scaler": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
}


def swap_columns(table, first, second):
    return table[[{first: second, second: first}.get(name, name) for name in table]]


@pytest.mark.parametrize("evidence", MODELS)
@pytest.mark.parametrize("row_count", [178, 40])
def test_swapped_columns_are_rejected_unless_order_is_explicit(evidence, row_count):
    features, target = load_wine(return_X_y=True, as_frame=True)
    model = MODELS[evidence]().fit(features.to_numpy(), target)
    sample = features.sample(row_count, random_state=0)
    table = swap_columns(sample, "alcohol", "hue")
    with pytest.raises(ex.InputError, match=f"{evidence}.*alcohol in the place of hue.*with `features`"):
        ex.Study(model, table)
    study = ex.Study(model, table, features=list(features))
    np.testing.assert_allclose(study.scores, model.predict_proba(sample.to_numpy()))
    assert "Check that order" in ex.Study(model, table, features=list(table)).metadata.notes[0]


def test_labels_reveal_swap_of_identically_distributed_columns():
    features, _ = make_numeric_dataset()
    features = features.set_axis(list("abcd"), axis=1)
    target = features.a - features.b
    model = Ridge().fit(features.to_numpy(), target)
    ex.Study(model, features, target=target)
    with pytest.raises(ex.InputError, match="labels with a in the place of b"):
        ex.Study(model, swap_columns(features, "a", "b"), target=target)


@pytest.mark.parametrize("evidence", MODELS)
@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_small_and_biased_samples_are_accepted(evidence, load):
    features, target = load(return_X_y=True, as_frame=True)
    model = MODELS[evidence]().fit(features.to_numpy(), target)
    samples = [
        features,
        *(features[target == label] for label in range(3)),
        *(features.sample(12, random_state=seed) for seed in range(3)),
    ]
    for sample in [*samples, features[features.iloc[:, 0] > features.iloc[:, 0].median()]]:
        assert "table's order" in ex.Study(model, sample, target=target[sample.index]).metadata.notes[0]


def test_features_option_sets_column_order_of_file(tmp_path):
    features, target = load_wine(return_X_y=True, as_frame=True)
    model = MODELS["thresholds"]().fit(features.to_numpy(), target)
    joblib.dump(model, tmp_path / "model.joblib")
    swap_columns(features, "alcohol", "hue").to_csv(tmp_path / "t.csv", index=False)

    def open_study(**options):
        return open_source(
            str(tmp_path / "t.csv"), str(tmp_path / "model.joblib"), TableOptions(**options), True
        ).get_study()

    with pytest.raises(ex.InputError, match="with `features`"):
        open_study()
    np.testing.assert_allclose(open_study(features=",".join(features)).scores, model.predict_proba(features.to_numpy()))
    with pytest.raises(ex.InputError, match="'hue' twice"):
        open_study(features="hue,hue")


def test_larger_of_two_huge_misfits_decides_the_suggested_swap():
    """Column a fits inputs 1 and 2, and columns b and c both fit input 0. Input 2 has the smaller deviation."""
    noise = np.random.default_rng(0).normal(size=(200, 3))
    model = make_pipeline(StandardScaler(), Ridge()).fit(noise * [1, 1, 0.6] + [5000, 0, 0], noise[:, 0])
    table = pd.DataFrame(noise + np.array([0, 5000, 5000]), columns=list("abc"))
    with pytest.raises(ex.InputError, match="c in the place of a, a in the place of c"):
        ex.Study(model, table)
