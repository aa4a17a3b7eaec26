"""The registry of explanation methods, and the operations that apply to any method."""

from collections.abc import Sequence
from dataclasses import replace

from explainers.core.errors import InputError, find_name_index
from explainers.core.formatting import join_with_and
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.request import Request
from explainers.methods.results import Explanation, Method
from explainers.methods.shap.explain import SHAP
from explainers.methods.shap.options import DEFAULT_SHAP_OPTIONS, ShapOptions
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.study import Study

METHODS = [LIME, SHAP, FLOOR]
MAX_BLACK_BOX_CELL_COUNT = 1500  # Rows × features that the permutation explainer processes for one plot.
MAX_SHAP_NODE_VISITS = 400_000_000  # Rows × nodes that TreeSHAP processes for one plot.
MIN_BLACK_BOX_ROW_COUNT = 20
MIN_SHAP_ROW_COUNT = 100


def get_method(key: str) -> Method:
    """Return the registered method with this `key`, or raise InputError."""
    return METHODS[find_name_index(key, [method.key for method in METHODS], "method")]


def get_available_methods(study: Study) -> list[Method]:
    """Return the registered methods that support the model of `study`."""
    return [method for method in METHODS if method.is_applicable(study)]


def check_options(methods: Sequence[Method], **options: object) -> None:
    """Raise InputError if one of `options` is not None and none of `methods` supports it."""
    for name, value in options.items():
        if value is not None and not any(name in method.options for method in methods):
            supported_by = join_with_and([method.key for method in METHODS if name in method.options])
            selected = join_with_and([method.key for method in methods])
            raise InputError(f"The option {name} applies to {supported_by}, not to {selected}. Leave it out.")


def get_contribution_method(study: Study) -> Method:
    """Return the method for plots of attribution against feature value: forestFloor, or SHAP for a black box."""
    return FLOOR if FLOOR.is_applicable(study) else SHAP


def explain_with_all_methods(
    study: Study,
    case: object,
    settings: LimeSettings | None = None,
    label: object = None,
    shap: ShapOptions = DEFAULT_SHAP_OPTIONS,
) -> dict[Method, Explanation]:
    """Explain the case with id `case` by every method that supports the model."""
    request = Request(study, study.select([case]), label, settings=settings, shap=shap)
    return {method: method.explain(request) for method in get_available_methods(study)}


def explain_row_sample(
    study: Study, method: Method, output: int, reference: bool, max_row_count: int = 2000
) -> Explanation:
    """Explain class index `output` for a seeded sample of the cases or, with `reference`, of the reference rows.

    The sample has at most `max_row_count` rows, and fewer where SHAP would be slow. For a black box, SHAP replaces
    `method`.
    """
    request = Request(study, study.select(None, reference), study.get_class_label(output), reference)
    return _explain_sample(request, method, max_row_count)


def explain_evaluated_cases(study: Study, method: Method, output: int, max_case_count: int = 2000) -> Explanation:
    """Explain a sample of the evaluated cases, as `explain_row_sample` does for all cases.

    Every reported mean or importance of attributions is computed from this result.
    """
    selection = EvaluatedCases.from_study(study).select()
    return _explain_sample(Request(study, selection, study.get_class_label(output)), method, max_case_count)


def _explain_sample(request: Request, method: Method, max_row_count: int) -> Explanation:
    study = request.study
    trees = study.model.trees
    if not study.model.has_exact_attributions:
        method = SHAP
        if not study.model.has_fast_shap:
            row_limit = max(MAX_BLACK_BOX_CELL_COUNT // len(study.schema), MIN_BLACK_BOX_ROW_COUNT)
            max_row_count = min(max_row_count, row_limit)
    elif trees is not None and method is SHAP:
        max_row_count = min(max_row_count, max(MAX_SHAP_NODE_VISITS // trees.forest.node_count, MIN_SHAP_ROW_COUNT))
    return method.explain(replace(request, selection=request.selection.subsample(max_row_count)))
