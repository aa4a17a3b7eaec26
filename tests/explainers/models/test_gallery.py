"""Every pipeline in the gallery, explained by all three methods."""

import numpy as np
import pytest

import explainers as ex
from tests.support.gallery import GALLERY, fit_gallery_entry
from tests.support.helpers import assert_additive


@pytest.mark.parametrize("name", GALLERY)
@pytest.mark.slow
@pytest.mark.lowest
def test_gallery_explanations_match_native_scores(name, public_data_directory):
    entry = GALLERY[name]
    trained = fit_gallery_entry(public_data_directory / "tables", name)
    study = trained.make_study()
    expected = (
        trained.model.predict_proba(trained.cases) if study.classes else trained.model.predict(trained.cases)[:, None]
    )
    assert study.scorable_mask.all(), study.errors_by_row
    np.testing.assert_allclose(study.scores, expected, rtol=1e-6, atol=1e-6)
    assert set(trained.cases) - set(study.features) == set(entry.ignored_columns)

    lime = ex.explain_lime(study)
    np.testing.assert_allclose(lime.score, expected[np.arange(len(expected)), lime.outputs], rtol=1e-6, atol=1e-6)
    fallback_reason = study.model.description.partition(" (")[2].removesuffix(")")
    assert fallback_reason == entry.fallback_reason
    assert study.model.has_exact_attributions == (not entry.fallback_reason)
    if entry.fallback_reason:
        with pytest.raises(ex.InputError, match="forestFloor needs"):
            ex.explain_floor(study)
    for explain in [ex.explain_shap] if entry.fallback_reason else [ex.explain_floor, ex.explain_shap]:
        result = explain(study)
        assert (result.exact, result.unit) == (not entry.fallback_reason, entry.unit)
        assert result.weights.index.equals(trained.cases.index)
        assert result.weights.abs().to_numpy().max() > 0
        assert_additive(result)
        if result.unit == study.model.unit:
            np.testing.assert_allclose(
                result.score, expected[np.arange(len(expected)), result.outputs], rtol=1e-6, atol=1e-6
            )
