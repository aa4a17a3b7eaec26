"""Evaluate LIME where the true attributions are known: on a linear model, and on simulated functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.lab.comparison import MAX_CASE_COUNT, settings_grid
from explainers.methods.forest_floor.explain import explain_floor
from explainers.methods.lime.diagnostics import get_top_features
from explainers.methods.lime.explain import LIME, explain_lime
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.linear_terms import compute_linear_parts
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.methods.shap.explain import explain_shap
from explainers.models.training.model_spec import ModelSpec
from explainers.runtime.progress import report_step
from explainers.studies.study import Study

# The parameters of the simulated studies.
FEATURE_COUNT = 8
REFERENCE_ROW_COUNT = 2000
CASE_COUNT = 200
NOISE_SD = 0.3
PROXY_CORRELATION = 0.9


@dataclass(frozen=True, eq=False)
class LogisticCheck(NotebookDisplayMixin):
    """The result of `logistic_check`.

    Attributes
    ----------
    terms : DataFrame
        By case and feature: coefficient × (value − reference mean), in log-odds or in the target's unit.
    results : dict of str to Explanation
        LIME's explanations, by setting name.
    notes : tuple of str
        The excluded cases.
    """

    terms: pd.DataFrame
    results: dict[str, Explanation]
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return three rates of agreement between LIME's weights and `terms` per setting, by descending `overlap`.

        `same_first` is the fraction of cases with the same top feature. `overlap` is the fraction of LIME's k selected
        features that are among the k largest terms, and `same_sign` the fraction that have their term's sign.
        """
        terms = self.terms.to_numpy()
        records = []
        order = np.argsort(-np.abs(terms), axis=1, kind="stable")
        for name, result in self.results.items():
            weights = result.parts.weights
            selected_mask = ~np.isnan(weights)
            among_largest = np.argsort(order, axis=1) < selected_mask.sum(axis=1, keepdims=True)
            same_first = result.order[:, 0] == order[:, 0]
            same_sign = np.sign(weights) == np.sign(terms)
            overlap = among_largest[selected_mask].mean()
            records.append((name, same_first.mean(), overlap, same_sign[selected_mask].mean()))
        table = pd.DataFrame(records, columns=["setting", "same_first", "overlap", "same_sign"])
        return table.sort_values("overlap", ascending=False, kind="stable", ignore_index=True)


def make_linear_study(study: Study) -> Study:
    """Return `study` if its model is linear, and otherwise a study of its data with a logistic or linear regression.

    That regression is fitted to the reference's labels or, if any is missing, to the original model's predictions.
    """
    if study.model.linear is not None:
        return study
    codes = study.target_codes
    if np.isnan(codes).any():
        scores = study.reference_scores
        codes = study.predict_classes(scores, study.reference_rows) if study.classes else scores[:, 0]
    target = np.array(study.classes)[codes.astype(int)] if study.classes else codes
    groups = study.feature_map.groups
    return Study(
        ModelSpec("logistic", "classification" if study.classes else "regression"),
        study.reference,
        study.cases[study.scorable_mask],
        target=target,
        weights=study.weights,
        positive=study.classes[1] if len(study.classes) == 2 else None,
        features=study.features,
        indicators={group.feature.name: [study.features[j] for j in group.column_indices] for group in groups},
        glossary={feature.name: {"title": feature.title, "unit": feature.unit} for feature in study.schema},
        metadata=study.metadata,
        private=study.private,
    )


def logistic_check(
    study: Study, settings: Sequence[LimeSettings] | None = None, *, label: object = None
) -> LogisticCheck:
    """Compare LIME with the known terms of a logistic or linear regression that is fitted to the study's data.

    Parameters
    ----------
    study : Study
        The data, of which at most 2,000 cases are used. If its model is linear, that model is used.
    settings : sequence of LimeSettings, optional
        The default is `settings_grid()`.
    label : optional
        The class to explain, the same for all cases.

    Returns
    -------
    LogisticCheck
        Its `terms` are the true attributions, and its `to_frame()` gives each setting's rates of agreement.

    Raises
    ------
    InputError
        If `label` is unknown, or if a setting cannot be applied to the study.

    Examples
    --------
    >>> import explainers as ex
    >>> check = ex.logistic_check(ex.load_study("iris"), [ex.LimeSettings("normal", samples=256)])
    >>> list(check.to_frame())
    ['setting', 'same_first', 'overlap', 'same_sign']
    """
    linear_study = make_linear_study(study)
    grid = settings or settings_grid()
    results = {}
    selection = linear_study.select().subsample(MAX_CASE_COUNT)
    output = linear_study.resolve_output(label)
    for i, setting in enumerate(grid):
        with report_step(f"Fitting {setting}", i / len(grid)):
            request = Request(linear_study, selection, linear_study.get_class_label(output), settings=setting)
            results[str(setting)] = LIME.explain(request)
    feature_map = linear_study.feature_map
    feature_terms = feature_map.sum_by_feature(compute_linear_parts(linear_study, selection.rows, output).weights)
    terms = pd.DataFrame(feature_terms, linear_study.cases.index[selection.indices], feature_map.features.names)
    # A newly fitted `linear_study` lacks the cases that `study` cannot score, so their note comes from `study`.
    notes = dict.fromkeys([*study.select().notes, *selection.notes])
    return LogisticCheck(terms, results, tuple(notes))


@dataclass(frozen=True)
class GroundTruth:
    """A known function of eight standard normal features, which `formula` states as text.

    `function` maps an array (feature_count, row_count) to one value per row. `get_active_features` maps one row to the
    indices of the features that affect the function there.
    """

    formula: str
    function: Callable[[np.ndarray], np.ndarray]
    get_active_features: Callable[[np.ndarray], list[int]]
    has_proxies: bool = False  # Whether the inactive x5 and x6 are correlated with x1 and x2.


GROUND_TRUTHS = {
    "linear": GroundTruth("3·x1 − 2·x2 + x3", lambda x: 3 * x[0] - 2 * x[1] + x[2], lambda x: [0, 1, 2]),
    "step": GroundTruth(
        "2·[x1 > 0.5] − 2·[x2 > −1]", lambda x: 2.0 * (x[0] > 0.5) - 2.0 * (x[1] > -1), lambda x: [0, 1]
    ),
    "interaction": GroundTruth(
        "2 + 2·x2 if x1 > 0, else 2·x3",
        lambda x: np.where(x[0] > 0, 2 + 2 * x[1], 2 * x[2]),
        lambda x: [0, 1 if x[0] > 0 else 2],
    ),
    "correlated": GroundTruth(
        "2·x1 + x2, with x5 ≈ x1 and x6 ≈ x2", lambda x: 2 * x[0] + x[1], lambda x: [0, 1], has_proxies=True
    ),
}


def simulate_study(truth: GroundTruth) -> Study:
    """Return a study of a forest fitted to 2,000 noisy samples of `truth`, with 200 more samples as cases."""
    rng = np.random.default_rng(0)
    row_count = REFERENCE_ROW_COUNT + CASE_COUNT
    x = rng.standard_normal((FEATURE_COUNT, row_count))
    if truth.has_proxies:
        x[4:6] = PROXY_CORRELATION * x[:2] + np.sqrt(1 - PROXY_CORRELATION**2) * x[4:6]
    table = pd.DataFrame(x.T, columns=[f"x{j + 1}" for j in range(FEATURE_COUNT)])
    table["y"] = truth.function(x) + NOISE_SD * rng.standard_normal(row_count)
    model_spec = ModelSpec(options={"n_estimators": 60, "max_features": 0.5})
    return Study(model_spec, table[:REFERENCE_ROW_COUNT], table[REFERENCE_ROW_COUNT:], target="y")


def recovery(settings: Sequence[LimeSettings] | None = None) -> pd.DataFrame:
    """Measure how well TreeSHAP, forestFloor and LIME find the active features of four simulated functions.

    Parameters
    ----------
    settings : sequence of LimeSettings, optional
        The default is `settings_grid()`.

    Returns
    -------
    DataFrame
        One row per method or setting, best first, with one column per function and their `mean`. An entry is the mean
        fraction of a case's m active features that are among its top m.

    Raises
    ------
    InputError
        If a setting cannot be applied to a study of eight features.

    Examples
    --------
    >>> import explainers as ex
    >>> table = ex.recovery([ex.LimeSettings(samples=64)])
    >>> list(table), bool(table.linear["TreeSHAP"] > 0.9)
    (['linear', 'step', 'interaction', 'correlated', 'mean'], True)
    """
    grid = list(settings or settings_grid())
    table: dict[str, dict[str, float]] = {}
    for index, (name, truth) in enumerate(GROUND_TRUTHS.items()):
        with report_step(f"Simulating the {name} function", index / len(GROUND_TRUTHS)):
            study = simulate_study(truth)
            results = {"TreeSHAP": explain_shap(study), "forestFloor": explain_floor(study)}
            results |= {str(setting): explain_lime(study, None, setting) for setting in grid}
        active = np.array([truth.get_active_features(row) for row in study.case_rows])
        for method, result in results.items():
            recovered_mask = (active[:, :, None] == get_top_features(result, active.shape[1])[:, None]).any(axis=2)
            table.setdefault(name, {})[method] = float(recovered_mask.mean())
    frame = pd.DataFrame(table).rename_axis("method")
    return frame.assign(mean=frame.mean(axis=1)).sort_values("mean", ascending=False, kind="stable")
