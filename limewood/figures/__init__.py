"""Functions that turn a result into a Plotly figure, for the dashboard, reports and notebooks."""

from collections.abc import Callable
from typing import Any

from plotly.graph_objects import Figure

from explainers.bullets.scans.features import LandComparison
from explainers.bullets.scans.segment_attribution import SegmentAttribution
from explainers.bullets.scans.signatures import Signature
from explainers.bullets.scans.x3p import Scan
from explainers.bullets.scores import BulletComparison
from explainers.core.arguments import export_value
from explainers.core.errors import InputError
from explainers.inspection.cohort_comparison import CohortGap
from explainers.inspection.fairness import Fairness
from explainers.inspection.model_comparison import ModelComparison
from explainers.inspection.partial_dependence import PartialDependence
from explainers.inspection.performance import Performance
from explainers.inspection.surrogates import Surrogate
from explainers.inspection.weak_spots import WeakSpots
from explainers.lab.comparison import SeedComparison, SettingsComparison
from explainers.lab.explanation_trace import LimeTrace
from explainers.lab.ground_truth import LogisticCheck
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.lime.explain import LIME
from explainers.methods.results import Explanation
from limewood.figures.bullets.scans import plot_land
from limewood.figures.bullets.scores import (
    plot_bullet_by_feature,
    plot_bullet_by_land,
    plot_known_pairs,
    plot_land_sensitivity,
    plot_phase_means,
)
from limewood.figures.bullets.segments import plot_crosscut_sensitivity, plot_segment_attribution
from limewood.figures.bullets.striae import plot_striae
from limewood.figures.lab.consistency import feature_map, seed_map
from limewood.figures.lab.explanation_trace import bin_histograms, sample_cloud, selection_path
from limewood.figures.lab.ground_truth import logistic_plot, recovery_plot
from limewood.figures.lab.settings_comparison import ranking, surrogate_against_model
from limewood.figures.local.case_comparison import plot_group_contributions, side_by_side, votes_plot
from limewood.figures.local.contribution_scatter import ContributionScatter
from limewood.figures.local.force import force_plot, waterfall
from limewood.figures.local.lime import lime_bars
from limewood.figures.local.rule_tree import rules_figure
from limewood.figures.model.beeswarm import beeswarm
from limewood.figures.model.distributions import plot_distributions, plot_score_strip
from limewood.figures.model.error_analysis import (
    plot_cohort_gap,
    plot_model_importances,
    plot_model_scores,
    plot_weak_spots,
)
from limewood.figures.model.main_effects import main_effects
from limewood.figures.model.performance import (
    calibration_plot,
    lift_plot,
    plot_residuals,
    plot_score_distributions,
    precision_recall_plot,
    roc_plot,
)
from limewood.figures.model.summary import (
    dependence_plot,
    interaction_matrix,
    ranked_bars,
    shap_importance,
    stacked_force,
)
from limewood.figures.model.surfaces import pair_surface, simplex_plot
from limewood.figures.model.surrogates import surrogate_fit, surrogate_terms

# The result types that have one default figure, whatever their content.
_PLOT_BY_TYPE: dict[type, Callable[[Any], Figure]] = {
    Scan: lambda scan: plot_land(scan, None),
    Signature: lambda signature: plot_land(None, signature),
    LandComparison: plot_striae,
    SegmentAttribution: plot_segment_attribution,
    SettingsComparison: ranking,
    SeedComparison: seed_map,
    LimeTrace: sample_cloud,
    LogisticCheck: logistic_plot,
    PartialDependence: dependence_plot,
    Surrogate: surrogate_terms,
    CohortGap: plot_cohort_gap,
    WeakSpots: plot_weak_spots,
    ModelComparison: plot_model_scores,
    Fairness: plot_group_contributions,
}


def plot(result: object) -> Figure:
    """Return the default figure for a result of any Limewood function.

    Parameters
    ----------
    result : object
        For example an `Explanation`, or the result of `performance`, `partial_dependence`, `compare_settings` or
        `read_scan`.

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If the type of `result` has no default figure.

    Examples
    --------
    >>> import limewood
    >>> figure = limewood.plot(limewood.performance(limewood.load_study("toy")))
    >>> figure.layout.yaxis.title.text
    'truth − prediction'
    """
    for result_type, plot_function in _PLOT_BY_TYPE.items():
        if isinstance(result, result_type):
            return plot_function(result)
    match result:
        case Explanation() if len(result) == 1:
            return lime_bars(result) if result.by is LIME else force_plot(result)
        case Explanation() if result.groups:
            return shap_importance(result)
        case Explanation():
            return main_effects(result) if result.by is FLOOR else beeswarm(result)
        case Performance() if result.study.classes:
            return plot_score_distributions(result, result.study.resolve_output())
        case Performance():
            return plot_residuals(result)
        case BulletComparison():
            return plot_bullet_by_feature(result) if result.lands else plot_phase_means(result)
    raise InputError(f"result has the type {type(result).__name__}, which has no default figure.")


# Each figure function validates its arguments when it is called through this package.
globals().update(
    {
        name: export_value(value, __name__)
        for name, value in globals().items()
        if getattr(value, "__module__", "").startswith(f"{__name__}.")
    }
)
