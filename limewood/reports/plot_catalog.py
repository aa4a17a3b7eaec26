"""The catalog of plots that `limewood plot` offers by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from plotly.graph_objects import Figure

from explainers.core.errors import InputError, find_name_index
from explainers.inspection.interactions import compute_sampled_interactions
from explainers.inspection.performance import Performance, performance
from explainers.inspection.weak_spots import weak_spots
from explainers.lab.comparison import compare_settings
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.registry import explain_evaluated_cases, explain_row_sample, get_contribution_method
from explainers.methods.request import Request
from explainers.methods.results import Explanation, Method
from explainers.methods.shap.explain import SHAP
from explainers.narratives.cases import describe_lime_fit
from explainers.narratives.formatting import format_plot_context
from explainers.studies.study import Study
from explainers.studies.validation.suspect_features import suspect_features
from limewood import figures
from limewood.reports.case import make_reference_scatter
from limewood.reports.images import IMAGE_WIDTH, save_image

MAX_PANEL_COUNT = 12


@dataclass(frozen=True)
class PlotRequest:
    """The arguments of a catalog plot. `case` is None for a plot of many cases."""

    study: Study
    case: str | None
    label: str | None
    settings: LimeSettings | None

    @property
    def output(self) -> int:
        """The index of the output that `label` selects, or of the study's default output."""
        return self.study.resolve_output(self.label)

    @property
    def suspects(self) -> dict[str, str]:
        """The reason why a feature's values are suspect, by feature name."""
        return suspect_features(self.study)

    def explain_case(self, method: Method) -> Explanation:
        return method.explain(Request(self.study, self.study.select([self.case]), self.label, settings=self.settings))


@dataclass(frozen=True)
class TitledFigure:
    """A `figure` with the text for its heading.

    If there is a `result`, it supplies the class, the unit and the notes on the cases. Otherwise the heading names the
    model's scores, and uses `notes`.
    """

    title: str
    figure: Figure
    result: Explanation | None = None
    caption: str = ""
    notes: tuple[str, ...] = ()


def _plot_lime(request: PlotRequest) -> TitledFigure:
    result = request.explain_case(LIME)
    return TitledFigure("LIME", figures.lime_bars(result, suspects=request.suspects), result, describe_lime_fit(result))


def _plot_force(request: PlotRequest) -> TitledFigure:
    result = request.explain_case(SHAP)
    return TitledFigure(result.name, figures.force_plot(result, width=IMAGE_WIDTH, suspects=request.suspects), result)


def _plot_waterfall(request: PlotRequest) -> TitledFigure:
    result = request.explain_case(SHAP)
    return TitledFigure(result.name, figures.waterfall(result, suspects=request.suspects), result)


def _plot_floor(request: PlotRequest) -> TitledFigure:
    """Plot the case's contributions among the reference rows': by forestFloor, or by SHAP for a black box."""
    result = request.explain_case(get_contribution_method(request.study))
    scatter = make_reference_scatter(result, IMAGE_WIDTH)
    figure = scatter.make_figure(scatter.make_case_overlay(result))
    return TitledFigure(result.name, figure, result, "Grey: reference rows. ▲▼: this case.")


def _plot_importance(request: PlotRequest) -> TitledFigure:
    result = explain_evaluated_cases(request.study, SHAP, request.output)
    return TitledFigure("What matters most", figures.shap_importance(result, request.suspects), result)


def _plot_beeswarm(request: PlotRequest) -> TitledFigure:
    result = explain_evaluated_cases(request.study, SHAP, request.output)
    return TitledFigure("Each case's pushes", figures.beeswarm(result, request.suspects), result)


def _plot_effects(request: PlotRequest) -> TitledFigure:
    result = explain_row_sample(request.study, FLOOR, request.output, reference=False)
    figure = figures.main_effects(result, suspects=request.suspects, width=IMAGE_WIDTH)
    return TitledFigure("Main effects", figure, result)


def _plot_interactions(request: PlotRequest) -> TitledFigure:
    result = compute_sampled_interactions(request.study, request.output)
    matrix = figures.interaction_matrix(request.study, result.values, label=request.label, suspects=request.suspects)
    return TitledFigure("SHAP interactions", matrix, result.shap)


def _plot_classifier(title: str, plot: Callable[[Performance, int], Figure], request: PlotRequest) -> TitledFigure:
    """Return the figure that `plot` makes from a classifier's performance and the requested class index."""
    if not request.study.classes:
        raise InputError(f"{title} needs a classifier, but the model is a regression. Use the plot residuals.")
    result = performance(request.study)
    return TitledFigure(title, plot(result, request.output), notes=result.notes)


def _plot_residuals(request: PlotRequest) -> TitledFigure:
    if request.study.classes:
        raise InputError("The plot residuals needs a regression, but the model is a classifier. Use the plot scores.")
    result = performance(request.study)
    return TitledFigure("Residuals", figures.plot_residuals(result), notes=result.notes)


def _plot_weak_spots(request: PlotRequest) -> TitledFigure:
    """Plot the rules under which the model's error is elevated."""
    result = weak_spots(request.study)
    caption = "" if result.spots else "None was found."
    return TitledFigure("Weak spots", figures.plot_weak_spots(result, IMAGE_WIDTH), caption=caption, notes=result.notes)


def _plot_data(request: PlotRequest) -> TitledFigure:
    """Plot the distributions of the first `MAX_PANEL_COUNT` features in the reference and in the cases."""
    features = request.study.features[:MAX_PANEL_COUNT]
    panels = figures.plot_distributions(request.study, features, suspects=request.suspects, width=IMAGE_WIDTH)
    feature_count = len(request.study.features)
    caption = f"The first {len(features)} of {feature_count} features." if len(features) < feature_count else ""
    return TitledFigure("Reference against cases", panels, caption=caption)


def _plot_settings(request: PlotRequest) -> TitledFigure:
    """Plot the ranking of LIME's default settings grid."""
    comparison = compare_settings(request.study, label=request.label)
    return TitledFigure("LIME's settings", figures.ranking(comparison, width=IMAGE_WIDTH), notes=comparison.notes)


CASE_PLOTS = {"lime": _plot_lime, "force": _plot_force, "waterfall": _plot_waterfall, "floor": _plot_floor}
PLOTS: dict[str, Callable[[PlotRequest], TitledFigure]] = CASE_PLOTS | {
    "importance": _plot_importance,
    "beeswarm": _plot_beeswarm,
    "effects": _plot_effects,
    "interactions": _plot_interactions,
    "scores": partial(_plot_classifier, "Scores by true class", figures.plot_score_distributions),
    "roc": partial(_plot_classifier, "The ROC curve", figures.roc_plot),
    "precision-recall": partial(_plot_classifier, "Precision against recall", figures.precision_recall_plot),
    "lift": partial(_plot_classifier, "Lift", figures.lift_plot),
    "calibration": partial(_plot_classifier, "Calibration", figures.calibration_plot),
    "residuals": _plot_residuals,
    "weak-spots": _plot_weak_spots,
    "data": _plot_data,
    "settings": _plot_settings,
}


def resolve_plot_name(name: str, case: str | None, settings: LimeSettings | None) -> str:
    """Return the key of `PLOTS` that matches `name`. Raise InputError if `case` or `settings` does not apply."""
    name = list(PLOTS)[find_name_index(name, PLOTS, "plot")]
    if name in CASE_PLOTS and case is None:
        raise InputError(f"The plot {name} is of one case. Give --case ID.")
    if name not in CASE_PLOTS and case is not None:
        raise InputError(f"The plot {name} is of many cases. Leave --case out, or choose some with --where.")
    if settings is not None and name != "lime":
        raise InputError(f"LIME's options apply to the plot lime, not to {name}. Leave them out.")
    return name


def save_plot(name: str, request: PlotRequest, output_path: Path) -> None:
    """Write the catalog plot `name` to the image file `output_path`, with its title, context and notes."""
    titled = PLOTS[name](request)
    result = titled.result
    output = request.output if result is None else int(result.outputs[0])
    context = format_plot_context(request.study, output, None if result is None else result.unit)
    notes = [titled.caption, *(titled.notes if result is None else result.selection.notes)]
    title = titled.title if request.case is None else f"{titled.title} of case {request.case}"
    save_image(titled.figure, output_path, title, " ".join([f"{context}.", *notes]))
