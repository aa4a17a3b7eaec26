"""`limewood.plot` chooses a figure for each type of result, which a notebook displays."""

import numpy as np
import plotly.graph_objects as go

import explainers as ex
import limewood


def test_results_display_as_their_figure(iris, bullets):
    results = [
        ex.explain_lime(iris, [5]),
        ex.explain_lime(iris),
        ex.explain_shap(iris, [5]),
        ex.explain_shap(iris),
        ex.explain_floor(iris),
    ]
    results += [
        ex.performance(iris),
        ex.tree_surrogate(iris),
        ex.partial_dependence(iris, "petal_width"),
        ex.look_inside(iris, 5),
    ]
    results += [
        ex.fairness(iris, "sepal_width"),
        ex.explain_bullets(bullets, "Set A/Known 1/Known 2"),
        ex.across_seeds(iris, seeds=2),
    ]
    results += [ex.compare_settings(iris, [ex.LimeSettings()]), ex.logistic_check(iris, [ex.LimeSettings()])]
    for result in results:
        assert go.Figure(limewood.plot(result).to_dict()).data
    assert "Plotly.newPlot" in results[0]._repr_html_()
    np.testing.assert_array_equal(limewood.plot(results[0]).data[0].x, results[0].to_frame().weight)
