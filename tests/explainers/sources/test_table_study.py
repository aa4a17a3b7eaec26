"""Building a study from a table, its options or a study.toml."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.sources.source import TableOptions, open_source
from explainers.studies.construction.column_roles import guess_columns
from tests.support.helpers import (
    EXPLAIN_FUNCTIONS,
    FIXTURE_ROOT,
    assert_additive,
    fit_forest,
    make_mixed_dataset,
    make_numeric_dataset,
)


def open_table_study(path, model=None, **options):
    return open_source(str(path), model, TableOptions(**options)).get_study()


@pytest.fixture
def table(tmp_path):
    x, y = make_mixed_dataset(200)
    frame = x.assign(Outcome=np.where(y > y.median(), "yes", "no"))
    frame.to_csv(tmp_path / "clean.csv", index=False)
    return frame


def test_irregular_file_gives_same_explanation(table, tmp_path):
    table.loc[::9, "colour"] = table.colour[::9].str.upper()
    text = table.to_csv(index=False, sep=";", decimal=",").replace(";", " ; ").replace("\n", "\r\n\r\n")
    (tmp_path / "messy.csv").write_text("Batch 7\r\n" + text, "utf-8-sig", newline="")
    clean, irregular = (
        open_table_study(tmp_path / "clean.csv", target="Outcome"),
        open_table_study(tmp_path / "messy.csv", target="OUTCOME "),
    )
    for explain in EXPLAIN_FUNCTIONS:
        pd.testing.assert_frame_equal(explain(irregular).to_frame(), explain(clean).to_frame(), check_exact=True)
    assert not set(clean.cases.index) & set(clean.reference.index)
    assert ex.performance(clean).summary()["accuracy"] > 0.8


def test_ids_and_free_text_are_excluded_with_reason(public_data_directory):
    guesses = guess_columns(ex.read_table(public_data_directory / "tables" / "penguins_raw.csv"))
    reasons = {name: guess.reason for name, guess in guesses.items() if guess.role != "feature"}
    assert list(reasons) == ["Sample Number", "Individual ID", "Comments"]
    assert all(
        expected in reason for expected, reason in zip(("names rows", "names rows", "free text"), reasons.values())
    )
    assert (
        "column1"
        not in open_table_study(public_data_directory / "tables" / "glass.data", target="last", header=False).features
    )


def test_options_override_inferred_roles(table, tmp_path):
    table.assign(serial=range(200), w=2).to_csv(tmp_path / "t.csv", index=False)
    study = open_table_study(
        tmp_path / "t.csv", target="outcome", keep=["serial"], drop=["sealed"], category=["count"], weight="w"
    )
    assert study.features == ["size", "count", "colour", "serial"]
    assert (len(study.schema["count"].levels), set(study.weights)) == (30, {2})


def test_cases_file_is_matched_to_reference(table, tmp_path):
    cases = table[:3].rename(columns=str.upper).assign(COLOUR=["RED", "blue", "mauve"])
    cases[cases.columns[::-1]].to_csv(tmp_path / "cases.csv", index=False)
    study = open_table_study(tmp_path / "clean.csv", target="Outcome", cases=tmp_path / "cases.csv")
    assert (len(study.reference), study.truth.tolist()) == (200, table.Outcome[:3].tolist())
    assert ex.explain_shap(study).feature_values.colour.tolist() == ["red", "blue", "mauve"]
    assert "1 case with a level that the reference lacks, in colour" in " ".join(study.metadata.notes)


@pytest.mark.parametrize(
    ("replaced_columns", "options", "message"),
    [
        ({}, {}, "Name the column to predict"),
        ({}, {"target": "outcom"}, "Did you mean 'Outcome'"),
        ({"Outcome": "yes"}, {"target": "Outcome"}, "single value"),
        ({"count": ["12 kg", *range(199)]}, {"target": "Outcome"}, "'12 kg' in row 1"),
        ({}, {"target": "Outcome", "id": "colour"}, "ids must differ"),
        ({}, {"target": "Outcome", "weight": "size"}, "Weights must be"),
        ({}, {"target": "Outcome", "task": "regression"}, "needs numbers"),
        ({"size": ["inf", *range(199)]}, {"target": "Outcome", "keep": ["size"]}, "not a finite number"),
    ],
)
def test_invalid_table_raises_with_cause(table, tmp_path, replaced_columns, options, message):
    table.assign(**replaced_columns).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ex.InputError, match=message):
        ex.explain_shap(
            open_table_study(tmp_path / "t.csv", **options),
            ["1"] if "size" in replaced_columns else None,
            reference=False,
        )


def test_saved_study_round_trips(table, tmp_path):
    source = open_source(
        str(tmp_path / "clean.csv"), options=TableOptions(target="Outcome", drop=["sealed"]), threshold=0.3
    )
    zipfile.ZipFile(io.BytesIO(source.make_archive())).extractall(tmp_path / "elsewhere")
    reloaded = ex.load_study(tmp_path / "elsewhere" / "study")
    assert (reloaded.digest, reloaded.cases_digest, reloaded.threshold) == (
        source.get_study().digest,
        source.get_study().cases_digest,
        0.3,
    )


def test_format_1_manifest_loads_every_key():
    """The fixture represents files that users have stored, so it must never be edited."""
    study = ex.load_study(FIXTURE_ROOT / "format_1.toml")
    assert (study.metadata.title, study.metadata.credit, study.metadata.caveats) == (
        "Casings",
        "Simulated",
        ("Made up.",),
    )
    assert (study.threshold, study.get_class_title(1), study.metadata.models) == (
        0.4,
        "leaks",
        ("published", "fitted", "simple"),
    )
    assert (study.schema["size"].label, ex.suspect_features(study)) == ("Size (cm)", {"size": "Measured by eye."})
    assert study.schema["wear"].levels == ("low", "mid", "high")
    assert "R randomForest" in study.model.description
    assert "Logistic" in ex.load_study(FIXTURE_ROOT / "format_1.toml", "simple").model.description


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "newer Limewood"),
        ("title = 'x'", "format = 1"),
        ("format = 1\n[data", "not valid TOML"),
        ("format = 1\ntreshold = 1\n[data]\nreference = 'a.csv'", "treshold: this key is not known"),
        ("format = 1\n[data]\nreference = 'a.csv'", "no file .*a.csv"),
    ],
)
def test_invalid_manifest_raises_with_cause(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ex.InputError, match=message):
        ex.load_study(tmp_path)


def test_user_land_pairs_are_scored_by_rtrees(hamby, tmp_path):
    land_pairs = hamby.cases.rename(
        columns={"set": "Job", "bullet1": "A", "bullet2": "B", "land1": "LA", "land2": "LB", "ccf": "CCF"}
    )
    land_pairs = land_pairs.assign(samesource=land_pairs.samesource.map({"TRUE": "Match", "FALSE": "Non-match"}))
    land_pairs.to_csv(tmp_path / "lab.csv", sep=";", decimal=",")
    study = open_table_study(tmp_path / "lab.csv", "rtrees", lands="job,a,b,la,lb", target="samesource")
    pd.testing.assert_frame_equal(ex.bullet_scores(study), ex.bullet_scores(hamby))
    assert "equals ccf" in ex.suspect_features(study)["rough_cor"]
    assert not study.metadata.is_held_out  # rtrees may have been trained on these lands.


def test_performance_reports_cases_in_training_set(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=["a", "b"]).eval("y = a > b")
    table[:60].to_csv(tmp_path / "learnt.csv", index=False)
    table[50:].to_csv(tmp_path / "cases.csv", index=False)
    study = open_table_study(tmp_path / "learnt.csv", target="y", cases=tmp_path / "cases.csv")
    assert "trained on 10 of the study's 50 cases" in ex.performance(study.where("a > 0.5")).notes[0]


def test_rtrees_keeps_reader_notes_and_accepts_cases_without_id(hamby, tmp_path):
    rows = hamby.cases[hamby.features][hamby.scorable_mask][:30]
    rows.to_csv(tmp_path / "lab.csv", index_label="case")
    (tmp_path / "new.csv").write_text(rows.to_csv(index=False) + "Made by our lab\n")
    study = open_table_study(tmp_path / "lab.csv", "rtrees", cases=tmp_path / "new.csv")
    assert study.metadata.notes == ("Left out a line that is not part of the table: 'Made by our lab'.",)
    np.testing.assert_array_equal(study.scores, hamby.scores[hamby.scorable_mask][:30])


def test_only_rescaled_column_is_suspect():
    x, y = make_numeric_dataset(600)
    x = x.assign(x2=np.exp(x.x2), x3=(x.x3 > 1) * x.x3)
    model = fit_forest(x, y)
    assert not ex.suspect_features(ex.Study(model, x))
    assert (
        "reference values lie outside the model's splits"
        in ex.suspect_features(ex.Study(model, x.assign(x2=x.x2 * 1000), x[:3]))["x2"]
    )
    assert list(ex.suspect_features(ex.Study(model, x, x.assign(x2=x.x2 / 1000)))) == ["x2"]


@pytest.mark.parametrize(("feature_scale", "offset", "target_scale"), [(1e-9, 0, 1), (10, 1.7e9, 1), (1, 0, 1e-12)])
def test_trained_forest_is_invariant_to_scale(feature_scale, offset, target_scale):
    x, y = make_numeric_dataset()
    original, rescaled = (
        ex.Study(None, x, target=y),
        ex.Study(None, x * feature_scale + offset, target=y * target_scale),
    )
    predictions = [ex.explain_floor(study, reference=True).prediction for study in (original, rescaled)]
    assert (predictions[0] - predictions[1] / target_scale).abs().mean() < 0.02 * y.std()


def test_labels_are_aligned_by_id_unless_ambiguous():
    x, y = make_numeric_dataset()
    shuffled, multi_index = x.sample(frac=1, random_state=1), pd.MultiIndex.from_product([range(30), range(10)])
    for frame, labels in ((shuffled, y), (x, y[shuffled.index])):
        with pytest.raises(ex.InputError, match="different orders"):
            ex.Study(fit_forest(x, y), frame, target=labels)
    assert (
        ex.Study(fit_forest(x, y), x.set_axis(multi_index), target=y.set_axis(multi_index)[::-1]).target_codes.tolist()
        == y.tolist()
    )
    study = ex.Study(fit_forest(x, y), shuffled, x[:9], target=y[::-1], truth=y)
    assert (study.target_codes.tolist(), study.truth_codes.tolist()) == (y[shuffled.index].tolist(), y[:9].tolist())
    assert_additive(ex.explain_lime(study, 3))
    with pytest.raises(ex.InputError, match="300 rows"):
        ex.Study(fit_forest(x, y), x, target=y[:5])
