"""Compare LIME's settings, and its seeds, over many cases."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, check_count
from explainers.core.formatting import format_percent
from explainers.core.messages import get_message
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.core.notes import Note, NoteKind
from explainers.methods.lime.diagnostics import SufficiencyEvaluator, get_top_features, get_wrong_side_mask, verdicts
from explainers.methods.lime.explain import LIME
from explainers.methods.lime.settings import (
    BINNED_SAMPLINGS,
    CLASSIC_ONLY_FIELDS,
    DEFAULT_BIN_COUNT,
    LimeSettings,
    get_setting_option,
    parse_setting_value,
)
from explainers.methods.registry import get_available_methods
from explainers.methods.request import Request
from explainers.methods.results import Explanation
from explainers.runtime.progress import report_step
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.selection import Cases, Selection
from explainers.studies.study import Study

MAX_CASE_COUNT = 2000
MAX_SETTING_COUNT = 200
MAX_COMBINATION_COUNT = 20 * MAX_SETTING_COUNT  # Counted before equivalent combinations are merged.
CLASSIC_SAMPLE_COUNT = 5000
RANK_NAMES = ("first", "second", "third")
MAX_SUFFICIENCY_RATIO = 1.25
MAX_POOR_FRACTION = 0.05
RECOMMENDATION_RULE = (
    "Among the settings with the fewest features, only those whose sufficiency is within 25% of the best compete; "
    "the lowest MSE wins. A tiny neighbourhood lowers MSE for free, but not sufficiency."
)


def settings_grid(**choices: Any) -> list[LimeSettings]:
    """Return every distinct combination of the given values of LIME's settings.

    Parameters
    ----------
    **choices : sequence or single value
        The values of a field of `LimeSettings`, such as `bins=[3, 4]`. A field that only near or only classic
        neighbours have selects that kind, unless `neighbours` is given.

    Returns
    -------
    list of LimeSettings
        Combinations that differ only in unused fields appear once. The default grid has 42: 2 to 6 bins for each of the
        four binned samplings, with near and with classic neighbours, plus "normal" and "kde". The classic ones are
        the 22 that Goode (2019) compared.

    Raises
    ------
    InputError
        If a value is invalid, if a field has no effect in any combination, or if there are too many combinations.

    Examples
    --------
    >>> import explainers as ex
    >>> [str(settings) for settings in ex.settings_grid(sampling=["equal"], bins=[3, 4], neighbours=["near"])]
    ['equal 3', 'equal 4']
    """
    choices = {name: _to_value_list(values) for name, values in choices.items()}
    grid = combine_settings(choices)
    for name in (*CLASSIC_ONLY_FIELDS, "keep"):
        if len(choices.get(name, ())) and not any(name in settings.get_effective_fields() for settings in grid):
            problem = " has no effect under any of these settings. Leave it out, or vary what it needs."
            raise InputError(get_setting_option(name) + problem)
    requested = {LimeSettings(sampling).sampling for sampling in choices.get("sampling", ())}
    for sampling in sorted(requested - {settings.sampling for settings in grid}):
        raise InputError(f"sampling {sampling} is for classic LIME, and does not go with near neighbours.")
    return grid


def _to_value_list(values: Any) -> list[Any]:
    """Return `values` as a list. A string, a mapping of bin counts or a scalar is a single value."""
    return [values] if isinstance(values, str | Mapping) or not np.iterable(values) else list(values)


def combine_settings(choices: Mapping[str, Sequence[Any]]) -> list[LimeSettings]:
    """Return the grid of `settings_grid`, but ignore a value that no combination can use instead of raising."""
    specified = {name: values for name, values in choices.items() if len(values)}
    requested_kinds = [LimeSettings(neighbours=kind).neighbours for kind in specified.get("neighbours", ())]
    neighbour_kinds = requested_kinds or _infer_neighbour_kinds(specified)
    samplings = (*BINNED_SAMPLINGS, "normal", "kde") if "classic" in neighbour_kinds else BINNED_SAMPLINGS
    choices = {"sampling": samplings, "bins": range(2, 7)} | specified | {"neighbours": neighbour_kinds}
    if np.prod([len(values) for values in choices.values()], dtype=float) > MAX_COMBINATION_COUNT:
        raise InputError(f"The grid has more than the limit of {MAX_SETTING_COUNT} settings. Vary fewer options.")
    grid = (LimeSettings.from_mixed_values(**dict(zip(choices, values))) for values in product(*choices.values()))
    return list({str(settings): settings for settings in grid if settings.neighbours in neighbour_kinds}.values())


def _infer_neighbour_kinds(names: Collection[str]) -> list[str]:
    """Return the kinds of neighbours that the field `names` imply; both if they imply neither."""
    has_specific_field = {"near": "keep" in names, "classic": any(name in names for name in CLASSIC_ONLY_FIELDS)}
    return [kind for kind, is_implied in has_specific_field.items() if is_implied] or list(has_specific_field)


def parse_settings_grid(texts: Mapping[str, Sequence[str]]) -> list[LimeSettings]:
    """Return `settings_grid` for values in the text format of URLs and the command line."""
    return settings_grid(**{name: [parse_setting_value(text) for text in values] for name, values in texts.items()})


@dataclass(frozen=True, eq=False)
class SettingsComparison(NotebookDisplayMixin):
    """The result of `compare_settings`.

    Attributes
    ----------
    study : Study
        The study whose cases were explained.
    results : dict of str to Explanation
        The explanations, by setting name.
    sufficiency : dict of str to float
        By setting name, the mean squared change in the score when all but a case's top features are averaged out.
    marks : dict of str to float
        The sufficiency of the other methods, such as TreeSHAP, as baselines.
    notes : tuple of str
        The excluded settings and cases, and the class that is explained.
    """

    study: Study
    results: dict[str, Explanation] = field(default_factory=dict)
    sufficiency: dict[str, float] = field(default_factory=dict)
    marks: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def get_settings(self, name: str) -> LimeSettings:
        """Return the settings of the result with this `name`."""
        settings = self.results[name].settings
        assert settings is not None
        return settings

    def to_frame(self) -> pd.DataFrame:
        """Return one row of metrics per setting, by ascending `mse`, the surrogate's mean squared error at the cases.

        `wrong_side` counts the cases that the surrogate and the model put on different sides of the threshold, and
        `wrong_side_of_errors` those of them that the model misclassifies; both are NaN without a threshold.
        `consistency_first`, `_second` and `_third` are the fractions of cases whose feature of that rank is the same at
        the setting's other bin counts.
        """
        consistency = self._compute_consistency()
        study = self.study
        error_mask = EvaluatedCases.from_study(study).labelled_mask & (study.predicted_classes != study.truth_codes)
        records = [self._compute_metrics(name, error_mask) | consistency[name] for name in self.results]
        return pd.DataFrame(records).sort_values("mse", kind="stable", ignore_index=True)

    def _compute_metrics(self, name: str, error_mask: np.ndarray) -> dict[str, Any]:
        """Return the table row of the setting `name`. `error_mask` marks the study's misclassified cases."""
        result = self.results[name]
        settings = self.get_settings(name)
        misclassified_mask = error_mask[result.selection.indices]
        wrong_side_mask = get_wrong_side_mask(result)
        has_threshold = self.study.threshold is not None
        return {
            "setting": name,
            "neighbours": settings.neighbours,
            "sampling": settings.sampling,
            "bins": settings.to_text()["bins"] if settings.is_binned else "",
            "mse": float(np.mean((result.parts.prediction - result.parts.score) ** 2)),
            "r2": result.r2.mean(),
            "wrong_side": wrong_side_mask.sum() if has_threshold else np.nan,
            "wrong_side_of_errors": wrong_side_mask[misclassified_mask].sum() if has_threshold else np.nan,
            "sufficiency": self.sufficiency.get(name, np.nan),
        }

    def _compute_consistency(self) -> dict[str, dict[str, float]]:
        """Return the `consistency_*` columns of `to_frame`, by setting name.

        A value is NaN if no case has a feature of that rank, or if the setting has no other bin count.
        """
        tops = {name: get_top_features(result, len(RANK_NAMES)) for name, result in self.results.items()}
        family = {name: str(replace(self.get_settings(name), bins=DEFAULT_BIN_COUNT)) for name in tops}
        columns = {}
        for name, top in tops.items():
            matches = [tops[other] == top for other in tops if other != name and family[other] == family[name]]
            fractions = np.full(len(RANK_NAMES), np.nan)
            if matches:
                is_filled = (top >= 0).any(axis=0)
                fractions[is_filled] = np.mean(matches, axis=(0, 1))[is_filled]
            columns[name] = {f"consistency_{rank}": fraction for rank, fraction in zip(RANK_NAMES, fractions)}
        return columns

    def get_warning(self) -> str:
        """Return a warning if the recommended setting's fit is often poor, and otherwise ""."""
        poor_fraction = np.mean(verdicts(self.results[str(self.recommend())]) == "poor")
        warning = f"Its fit is poor in {format_percent(poor_fraction)} of the cases, so compare others too."
        return warning if poor_fraction > MAX_POOR_FRACTION else ""

    def recommend(self) -> LimeSettings:
        """Return the setting that `RECOMMENDATION_RULE` selects. Raise InputError if a sufficiency is missing."""
        if len(self.sufficiency) < len(self.results):
            raise InputError("A recommendation needs every setting's sufficiency. Wait for it, or ask for it.")
        table = self.to_frame()
        feature_counts = table.setting.map(lambda name: self.get_settings(name).n_features)
        table = table[feature_counts == feature_counts.min()]
        eligible_mask = table.sufficiency <= MAX_SUFFICIENCY_RATIO * table.sufficiency.min()
        return self.get_settings(table.setting[eligible_mask].iloc[0])


def _make_class_notes(study: Study, label: object) -> list[Note]:
    """Return a note that names the explained class, or none for up to two classes, whose metrics are symmetric."""
    if len(study.classes) <= 2:
        return []
    class_text = "its predicted class" if label is None else f"“{study.get_class_title(study.find_output(label))}”"
    return [Note.from_text(NoteKind.CLASS_EXPLAINED, f"Each case is explained for {class_text}.")]


def iterate_comparisons(
    study: Study,
    settings: Sequence[LimeSettings] | None = None,
    cases: Cases = None,
    label: object = None,
    with_sufficiency: bool = True,
) -> Iterator[SettingsComparison]:
    """Yield the partial result of `compare_settings` after each setting's fit, and then after each sufficiency.

    A setting that raises InputError is excluded with a note. If all do, the first error is raised.
    """
    grid = list(settings or settings_grid())
    study = study.resolve_cases(cases)
    selection = study.select(cases)
    if len(grid) > MAX_SETTING_COUNT:
        raise InputError(f"The grid has {len(grid)} settings; the limit is {MAX_SETTING_COUNT}. Vary fewer options.")
    if cases is None:
        selection = selection.subsample(MAX_CASE_COUNT)
    comparison = SettingsComparison(study, notes=(*selection.notes, *_make_class_notes(study, label)))

    without_labels = [setting for setting in grid if setting.sampling != "tree-label"]
    if np.isnan(study.target_codes).any() and 0 < len(without_labels) < len(grid):
        grid = without_labels
        comparison = _add_exclusion_note(comparison, "tree-label is left out: the reference has no labels.")

    step_count = 2 * len(grid) + 1 if with_sufficiency else len(grid)
    errors = []
    for i, setting in enumerate(grid):
        try:
            with report_step(f"Fitting {setting}", i / step_count):
                result = LIME.explain(Request(study, selection, label, settings=setting))
        except InputError as error:
            errors.append(error)
            comparison = _add_exclusion_note(comparison, f"The setting “{setting}” is left out. " + get_message(error))
        else:
            comparison = replace(comparison, results=comparison.results | {str(setting): result})
        if comparison.results:
            yield comparison
    if not comparison.results:
        raise errors[0]
    if not with_sufficiency:
        return

    evaluator = SufficiencyEvaluator(study)
    for i, (name, result) in enumerate(comparison.results.items(), len(grid)):
        with report_step(f"Sufficiency of {name}", i / step_count):
            comparison = replace(comparison, sufficiency=comparison.sufficiency | {name: evaluator.evaluate(result)})
        yield comparison
    with report_step("Sufficiency of the other methods", 1 - 1 / step_count):
        comparison = replace(comparison, marks=_compute_baseline_sufficiency(comparison, evaluator, selection, label))
    yield comparison


def _add_exclusion_note(comparison: SettingsComparison, reason: str) -> SettingsComparison:
    return replace(comparison, notes=(*comparison.notes, Note.from_text(NoteKind.SETTING_EXCLUDED, reason)))


def _compute_baseline_sufficiency(
    comparison: SettingsComparison, evaluator: SufficiencyEvaluator, selection: Selection, label: object
) -> dict[str, float]:
    """Return the sufficiency of the other methods by name, at the smallest `n_features` of the compared settings."""
    feature_count = min(comparison.get_settings(name).n_features for name in comparison.results)
    request = Request(comparison.study, selection, label)
    results = [method.explain(request) for method in get_available_methods(request.study) if method is not LIME]
    return {result.name: evaluator.evaluate(result, feature_count) for result in results}


def compare_settings(
    study: Study,
    settings: Sequence[LimeSettings] | None = None,
    cases: Cases = None,
    *,
    label: object = None,
    with_sufficiency: bool = True,
) -> SettingsComparison:
    """Compare LIME settings by MSE, R², wrong-side count, consistency and sufficiency.

    Parameters
    ----------
    study : Study
        The model and its data.
    settings : sequence of LimeSettings, optional
        At most 200 settings. The default is `settings_grid()`. One that cannot be applied is excluded with a note.
    cases, label
        As in `explain_lime`, except that the default is a seeded sample of at most 2,000 cases.
    with_sufficiency : bool, default=True
        Whether to compute the sufficiency, which the result's `recommend()` needs.

    Returns
    -------
    SettingsComparison
        Its `to_frame()` has one row per setting, with MSE and sufficiency in the score's unit squared. Its
        `recommend()` selects a setting.

    Raises
    ------
    InputError
        If there are too many settings, if none can be applied, or if `cases` or `label` is unknown.

    Examples
    --------
    >>> import explainers as ex
    >>> grid = [ex.LimeSettings("equal", 3), ex.LimeSettings("quantile", 3)]
    >>> sorted(ex.compare_settings(ex.load_study("iris"), grid, ["5", "70"]).to_frame().setting)
    ['equal 3', 'quantile 3']
    """
    *_, last = iterate_comparisons(study, settings, cases, label, with_sufficiency)
    return last


@dataclass(frozen=True, eq=False)
class SeedComparison(NotebookDisplayMixin):
    """The result of `across_seeds`.

    Attributes
    ----------
    results : dict of str to list of Explanation
        One explanation per seed, by kind of draws.
    notes : tuple of str
        The excluded cases, and the class that is explained.
    """

    results: dict[str, list[Explanation]]
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return, by kind of draws, the fraction of cases whose top features are the same under every seed.

        The columns are for the `first`, `second` and `third` feature, and for the ordered `top_three`.
        """
        records = []
        for draws, results in self.results.items():
            tops = np.array([get_top_features(result, len(RANK_NAMES)) for result in results])
            stable_mask = (tops == tops[0]).all(axis=0)  # Shape (case_count, rank_count).
            by_rank = dict(zip(RANK_NAMES, stable_mask.mean(axis=0)))
            records.append({"draws": draws, **by_rank, "top_three": stable_mask.all(axis=1).mean()})
        return pd.DataFrame(records)


def across_seeds(
    study: Study, settings: LimeSettings | None = None, cases: Cases = None, *, seeds: int = 10, label: object = None
) -> SeedComparison:
    """Measure a setting's stability across seeds, and that of classic LIME with at most 5,000 random draws.

    A classic setting is measured with Sobol draws, whatever its `draws`.

    Parameters
    ----------
    study : Study
        The model and its data.
    settings, cases, label
        As in `explain_lime`. At most 2,000 cases are used.
    seeds : int, default=10
        The number of seeds.

    Returns
    -------
    SeedComparison
        Its `to_frame()` gives, for each kind of draws, the fraction of cases whose top features never change.

    Raises
    ------
    InputError
        If `cases` or `label` is unknown, `seeds` is below 1, or `settings` cannot be applied to the study.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.across_seeds(ex.load_study("iris"), cases=["5"], seeds=2).to_frame().draws.tolist()
    ['near neighbours', 'random, 5,000 samples']
    """
    check_count("seeds", seeds)
    settings = settings or LimeSettings()
    study = study.resolve_cases(cases)
    selection = study.select(cases).subsample(MAX_CASE_COUNT)
    sobol = settings if settings.is_near else replace(settings, draws="sobol")
    samples = min(CLASSIC_SAMPLE_COUNT, settings.sample_count)
    classic = replace(settings, neighbours="classic", keep=None, draws="random", samples=samples)
    results: dict[str, list[Explanation]] = {}
    for i, (setting, seed) in enumerate(product((sobol, classic), range(seeds))):
        with report_step(f"Seed {seed}", i / (2 * seeds)):
            name = "near neighbours" if setting.is_near else f"{setting.draws}, {setting.sample_count:,} samples"
            request = Request(study, selection, label, settings=replace(setting, seed=seed))
            results.setdefault(name, []).append(LIME.explain(request))
    return SeedComparison(results, (*selection.notes, *_make_class_notes(study, label)))
