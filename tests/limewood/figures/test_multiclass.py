"""With three classes and no label, a figure of many rows shows one class, names it, and ignores the row order."""

import pickle

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from limewood import figures
from limewood.figures.common.theme import to_json

PETAL_FEATURES = ["petal_length", "petal_width"]
PLOT_FUNCTIONS = {
    "importance": figures.shap_importance,
    "beeswarm": figures.beeswarm,
    "stacked": figures.stacked_force,
    "surface": lambda result: figures.pair_surface(result, PETAL_FEATURES),
}


@pytest.fixture(scope="module")
def ordered_study(iris):
    return iris.with_cases(iris.reference)


@pytest.fixture(scope="module")
def reversed_study(iris):
    return iris.with_cases(iris.reference[::-1])


def get_sorted_points(trace):
    """Return the coordinates of `trace` in a canonical order."""
    if trace.type == "surface":
        return trace.z
    return sorted(zip(*(trace[axis] for axis in "xyz" if axis in trace)))


@pytest.mark.parametrize("name", PLOT_FUNCTIONS)
def test_figure_ignores_row_order_and_names_class(ordered_study, reversed_study, name):
    plot_function = PLOT_FUNCTIONS[name]
    mixed = ex.explain_shap(reversed_study)
    assert mixed.label.iloc[0] == "virginica"
    figure = plot_function(mixed)
    expected = plot_function(ex.explain_shap(ordered_study, label="setosa"))
    assert "for “setosa”" in to_json(figure)
    for trace, other in zip(figure.data, expected.data, strict=True):
        np.testing.assert_allclose(get_sorted_points(trace), get_sorted_points(other), rtol=1e-12)


def test_main_effects_and_side_by_side_show_one_class(ordered_study, reversed_study):
    first, second = (figures.main_effects(ex.explain_floor(study)) for study in (ordered_study, reversed_study))
    assert first.layout == second.layout
    assert "for “setosa”" in first.layout.title.text
    ids = reversed_study.cases.index[[0, -1]]
    pair = figures.side_by_side(ex.explain_shap(ordered_study, ids))
    assert to_json(pair) == to_json(figures.side_by_side(ex.explain_shap(ordered_study, ids, label="setosa")))


def test_explicit_label_is_preserved(ordered_study):
    result = ex.explain_shap(ordered_study, label="virginica")
    assert "for “virginica”" in to_json(figures.shap_importance(result))
    assert result.to_shap().output_names == "virginica"
    values = ex.shap_interactions(ordered_study, label="virginica")
    assert "for “virginica”" in to_json(figures.interaction_matrix(ordered_study, values, label="virginica"))


@pytest.mark.parametrize("explain", [ex.explain_shap, ex.explain_floor, ex.explain_lime])
def test_to_shap_exports_one_named_class(reversed_study, explain):
    exported = pickle.loads(pickle.dumps(explain(reversed_study))).to_shap()
    expected = explain(reversed_study, label="setosa")
    np.testing.assert_array_equal(exported.values, expected.weights.fillna(0))
    np.testing.assert_array_equal(exported.base_values, expected.base)
    assert (exported.output_names, exported[3].output_names) == ("setosa", "setosa")


def test_rank_pairs_ignores_row_order_despite_ties(ordered_study, reversed_study):
    ranked = ex.rank_pairs(ex.explain_floor(reversed_study))
    pd.testing.assert_frame_equal(ranked, ex.rank_pairs(ex.explain_floor(ordered_study)), rtol=1e-9)
    assert set(ranked.label) == {"setosa"}


def test_for_one_class_preserves_leaves_option(iris):
    result = ex.explain_floor(iris, reference=True, leaves="votes").to_single_class()
    expected = ex.explain_floor(iris, reference=True, leaves="votes", label="setosa")
    assert result.unit == expected.unit != iris.model.unit
    pd.testing.assert_frame_equal(result.weights, expected.weights)


def test_lab_notes_that_cases_use_predicted_class(ordered_study):
    comparison = ex.compare_settings(ordered_study, [ex.LimeSettings(samples=256)], with_sufficiency=False)
    assert comparison.notes == ("Each case is explained for its predicted class.",)
    for figure in (figures.surrogate_against_model(comparison), figures.feature_map(comparison.results)):
        assert "for each case's predicted class" in to_json(figure)


def test_surrogate_figures_name_class(iris):
    for surrogate in (ex.lasso_surrogate, ex.tree_surrogate):
        assert "for “versicolor”" in to_json(figures.surrogate_terms(surrogate(iris, label="versicolor")))
