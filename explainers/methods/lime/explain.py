"""Explain a study's cases with LIME, in blocks of cases."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import format_count
from explainers.core.notes import (
    Note,
    NoteKind,
    describe_constant_model,
    describe_outside_reference,
    describe_undersampling,
)
from explainers.methods.lime import marginals
from explainers.methods.lime.auto_bins import get_auto_bins
from explainers.methods.lime.bins import Bins
from explainers.methods.lime.near.sampling import NeighbourSampler
from explainers.methods.lime.near.surrogate import NearFitter
from explainers.methods.lime.proximity_kernel import CaseEncoding, ProximityKernel
from explainers.methods.lime.sampling import draw_local_samples, get_shared_samples
from explainers.methods.lime.settings import LimeSettings, get_setting_option
from explainers.methods.lime.surrogates import ClassicFitter, SurrogateFitter
from explainers.methods.parts import LimeParts
from explainers.methods.request import Request
from explainers.methods.results import Explanation, Method
from explainers.runtime.parallel import map_in_threads, split_into_slices
from explainers.runtime.progress import report_step
from explainers.studies.indicators.collapsed import collapse_study, expand_study
from explainers.studies.selection import Cases, Selection
from explainers.studies.study import Study

# Limits on the size of a block of cases that is fitted at once.
MAX_LOCAL_SAMPLE_COUNT = 32_768
MAX_LOCAL_CELL_COUNT = 4_000_000  # Samples × features.
MAX_NEAR_CASE_COUNT = 512
MAX_NEAR_CELL_COUNT = 8_000_000  # Cases × features².
MAX_TREE_CASE_COUNT = 16
MAX_RIDGE_CASE_COUNT = 256
MAX_RIDGE_CELL_COUNT = 40_000  # Cases × features².
MIN_CASES_PER_THREAD = 8


def explain_lime(
    study: Study,
    cases: Cases = None,
    settings: LimeSettings | None = None,
    *,
    label: object = None,
    reference: bool = False,
) -> Explanation:
    """Explain cases with LIME, which fits a sparse surrogate model around each case.

    A case's result depends only on the study and the settings, never on other cases or on earlier calls. Mutually
    exclusive indicator columns are treated as one categorical feature with one weight.

    Parameters
    ----------
    study : Study
        The model and its data.
    cases : id, sequence of ids, boolean mask or DataFrame, optional
        The cases to explain. The default is every case that the model can score.
    settings : LimeSettings, optional
        The default is `LimeSettings()`.
    label : optional
        The class to explain. The default is the positive class of two, and otherwise each case's highest-scoring class.
    reference : bool, default=False
        Whether `cases` selects reference rows instead of cases.

    Returns
    -------
    Explanation
        The weights are in the unit of the score, and NaN for features that were not selected.

    Raises
    ------
    InputError
        If `cases` or `label` is unknown, or if `settings` cannot be applied to the study.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.explain_lime(ex.load_study("iris"), ["5"], ex.LimeSettings(n_features=2))
    >>> list(result.weights.dropna(axis=1))
    ['petal_length', 'petal_width']
    """
    study = study.resolve_cases(cases, reference)
    return LIME.explain(Request(study, study.select(cases, reference), label, reference, settings))


def _explain_lime_request(request: Request) -> Explanation:
    request = request.collapse()
    study = request.study
    settings = request.settings or LimeSettings()
    column_count = len(expand_study(study).schema)
    if settings.n_features > max(column_count, LimeSettings.n_features):
        problem = f" is {settings.n_features}, but the study has only {format_count(column_count, 'feature')}."
        raise InputError(get_setting_option("n_features") + problem)
    fit = _fit_with_case_samples if settings.is_near or settings.sampling == "local" else _fit_with_shared_samples

    def compute_parts(selection: Selection, output: int) -> LimeParts:
        """Return LIME's results for the rows of `selection` and class index `output`, from the cache if possible."""
        rows = selection.rows

        def fit_parts() -> LimeParts:
            return replace(fit(study, settings, rows, output), score=request.predict(rows)[:, output])

        return request.get_cached_parts(LimeParts, "lime", settings.to_cli_arguments(), output, rows, compute=fit_parts)

    outputs, parts = request.compute_by_output(study.score_total, compute_parts)
    notes = _make_notes(study, request.selection, parts)
    for option in map(get_setting_option, settings.get_unused_fields()):
        notes.append(Note.from_text(NoteKind.UNUSED_SETTING, option + " has no effect under this setting."))
    return Explanation(LIME, replace(request, settings=settings), study.model.unit, outputs, parts, notes)


LIME = Method("lime", "LIME", _explain_lime_request, is_additive=False, options=("settings",))


def get_feature_bins(study: Study, settings: LimeSettings) -> Sequence[Bins | None]:
    """Return each feature's bins under `settings`; None for an unbinned feature or a grouped indicator column."""
    if (collapsed := collapse_study(study)) is not study:
        bins = get_feature_bins(collapsed, settings)
        feature_map = study.feature_map
        indices = feature_map.feature_index_by_column.tolist()
        return [None if index in feature_map.group_by_feature else bins[index] for index in indices]
    if not settings.is_binned:
        return marginals.get_discrete_bins(study)
    if isinstance(settings.bins, str):
        return get_auto_bins(study, settings.sampling)
    return marginals.get_bins_by_count(study, settings.sampling, marginals.resolve_bin_counts(study, settings.bins))


def make_fitters(
    study: Study, settings: LimeSettings, bins: Sequence[Bins | None], rows: np.ndarray, output: int
) -> list[SurrogateFitter]:
    """Return the fitters for the encoded `rows` and class index `output`.

    With "local" sampling there is one fitter per row. Otherwise a single fitter covers all rows.
    """
    statistics = marginals.get_feature_statistics(study)
    kernel = ProximityKernel.from_settings(settings, statistics)
    encoding = CaseEncoding.from_rows(rows, bins, statistics.mean)
    if settings.is_near:
        return [NearFitter(settings, kernel, encoding, output, NeighbourSampler.from_rows(study, settings, bins, rows))]
    needs_holdout = settings.surrogate == "tree" and settings.sampling != "reference"
    if settings.sampling != "local":
        holdout = get_shared_samples(study, settings, bins, output, is_holdout=True) if needs_holdout else None
        samples = get_shared_samples(study, settings, bins, output)
        return [ClassicFitter(settings, kernel, encoding, output, samples, holdout)]
    draw_samples = partial(draw_local_samples, study, settings, bins, rows, output)
    case_samples = draw_samples()
    case_holdouts = draw_samples(is_holdout=True) if needs_holdout else [None] * len(rows)
    return [
        ClassicFitter(settings, kernel, CaseEncoding.from_rows(row[None], bins, centre=row), output, samples, holdout)
        for row, samples, holdout in zip(rows, case_samples, case_holdouts)
    ]


def _fit_with_case_samples(study: Study, settings: LimeSettings, rows: np.ndarray, output: int) -> LimeParts:
    """Fit each row on its own samples. Blocks run in sequence, because scoring dominates and is itself parallel."""
    bins = get_feature_bins(study, settings)
    case_count, feature_count = rows.shape
    if settings.is_near:
        max_case_count = min(MAX_NEAR_CELL_COUNT // feature_count**2, MAX_NEAR_CASE_COUNT)
    else:
        max_case_count = min(MAX_LOCAL_SAMPLE_COUNT, MAX_LOCAL_CELL_COUNT // feature_count) // settings.sample_count
    parts = []
    for block in split_into_slices(case_count, max(max_case_count, 1), min_parallel_size=case_count + 1):
        with report_step("Fitting LIME", block.start / case_count):
            parts += [fitter.fit() for fitter in make_fitters(study, settings, bins, rows[block], output)]
    return LimeParts.concatenate(parts)


def _fit_with_shared_samples(study: Study, settings: LimeSettings, rows: np.ndarray, output: int) -> LimeParts:
    """Fit all rows on the same samples, in parallel blocks."""
    bins = get_feature_bins(study, settings)
    case_count, feature_count = rows.shape
    (template,) = make_fitters(study, settings, bins, rows[:1], output)
    centre = marginals.get_feature_statistics(study).mean
    if "tree" in (settings.surrogate, settings.selection):
        max_case_count = MAX_TREE_CASE_COUNT
    else:
        max_case_count = max(min(MAX_RIDGE_CELL_COUNT // feature_count**2, MAX_RIDGE_CASE_COUNT), 1)

    def fit_block(block: slice) -> LimeParts:
        return replace(template, encoding=CaseEncoding.from_rows(rows[block], bins, centre)).fit()

    blocks = split_into_slices(case_count, max_case_count, min_parallel_size=MIN_CASES_PER_THREAD)
    return LimeParts.concatenate(list(map_in_threads(fit_block, blocks, "Fitting LIME")))


def _make_notes(study: Study, selection: Selection, parts: LimeParts) -> list[Note]:
    """Return the notes on out-of-range values, constant scores, undersampling and indicator columns."""
    rows = selection.rows
    is_single_case = len(rows) == 1 and not selection.is_chunk
    statistics = marginals.get_feature_statistics(study)
    numeric_mask = np.array([feature.levels is None for feature in study.schema])
    out_of_range = ((rows < statistics.minimum) | (rows > statistics.maximum)) & numeric_mask
    notes = []
    if out_of_range.any():
        titles = {j: study.schema[j].title for j in np.flatnonzero(out_of_range.any(axis=0)).tolist()}
        notes.append(describe_outside_reference(int(out_of_range.any(axis=1).sum()), titles, is_single_case))
    if constant_count := int((np.isnan(parts.r2) & ~parts.is_undersampled).sum()):
        notes.append(describe_constant_model(constant_count, is_single_case))
    if undersampled_count := int(parts.is_undersampled.sum()):
        notes.append(describe_undersampling(undersampled_count, is_single_case))
    if names := [group.feature.name for group in expand_study(study).feature_map.groups]:
        text = f"Indicator columns count as one feature: {format_list(names, 3)}."
        notes.append(Note.from_text(NoteKind.INDICATORS, text))
    return notes
