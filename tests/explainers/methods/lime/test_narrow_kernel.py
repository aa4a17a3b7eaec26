"""Row 72: a proximity kernel that leaves too few effective samples gives a note and no R²."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.narratives.cases import describe_lime_fit


def make_study(feature_count, predict=lambda table: np.sin(table).sum(axis=1)):
    return ex.Study(predict, pd.DataFrame(np.random.default_rng(0).normal(size=(200, feature_count))).add_prefix("x"))


@pytest.mark.parametrize("surrogate", ["ridge", "tree"])
@pytest.mark.parametrize(("sampling", "feature_count", "width"), [("normal", 6, 0.15), ("quantile", 2, 0.05)])
def test_narrow_kernel_gives_a_note_and_no_r2(sampling, feature_count, width, surrogate):
    settings = ex.LimeSettings(sampling, distance="euclidean", kernel_width=width, samples=1024, surrogate=surrogate)
    result = ex.explain_lime(make_study(feature_count), range(10), settings)
    (note,) = result.notes
    assert note.startswith("The kernel leaves too few effective samples around 10 cases")
    assert result.r2.isna().all()
    assert set(ex.verdicts(result)) == {"poor"}
    assert "too few effective samples" in describe_lime_fit(result[0])


def test_only_cases_below_the_threshold_are_flagged():
    study = make_study(4)
    settings = ex.LimeSettings("normal", distance="euclidean", kernel_width=0.35, samples=1024)
    expected = [ex.look_inside(study, case, settings).effective_sample_count < 8 for case in range(20)]
    assert 0 < sum(expected) < 20
    assert ex.explain_lime(study, range(20), settings).r2.isna().tolist() == expected


def test_constant_model_is_still_reported_as_constant():
    study = make_study(3, lambda table: np.ones(len(table)))
    (note,) = ex.explain_lime(study, [0], ex.LimeSettings(distance="euclidean", samples=1024)).notes
    assert note.startswith("The model is constant")
