"""Group fairness: rates, attributions and proxy features for the groups that one attribute defines."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, find_name_index
from explainers.core.formatting import format_threshold, to_text
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.inspection.association import compute_corrected_cramers_v
from explainers.inspection.group_rates import compute_group_rates
from explainers.methods.forest_floor.explain import FLOOR
from explainers.methods.lime.marginals import get_feature_statistics
from explainers.methods.registry import explain_evaluated_cases
from explainers.runtime.progress import report_step
from explainers.studies.evaluation import EvaluatedCases
from explainers.studies.scoring import predict_encoded
from explainers.studies.selection import Selection, describe_sample
from explainers.studies.study import Study

MAX_GROUP_COUNT = 50
MAX_DISCRETE_VALUE_COUNT = 6
MAX_PROXY_CASE_COUNT = 50_000
MAX_EXPLAINED_CASE_COUNT = 20_000


def assign_groups(study: Study, attribute: str) -> pd.Series:
    """Return each case's group name: its value of `attribute` or, for a continuous one, its side of the median.

    The median is that of the evaluated cases of `study`. The result is indexed by the ids of the source study, so a
    case outside a cohort is assigned by the cohort's rule.
    """
    source = study.source_study
    column = source.cases.iloc[:, find_name_index(attribute, source.cases.columns, "column")].set_axis(source.ids)
    evaluated_ids = study.ids[EvaluatedCases.from_study(study).mask]
    values = column.loc[evaluated_ids]
    if column.dtype.kind in "fiu" and values.nunique() > MAX_DISCRETE_VALUE_COUNT:
        median = values.median()
        if median >= values.max():  # The upper group would be empty.
            median = values[values < values.max()].max()
        is_low = (column <= median).to_numpy(bool, na_value=False)
        threshold = format_threshold(median, values[values <= median].max(), values[values > median].min())
        group_names = pd.Series(np.where(is_low, f"≤ {threshold}", f"> {threshold}"), column.index)
    else:
        group_names = column.astype(object).map(to_text)
    group_names = group_names.mask(column.isna(), "missing").rename(column.name)
    group_count = group_names.loc[evaluated_ids].nunique()
    if not 2 <= group_count <= MAX_GROUP_COUNT:
        raise InputError(
            f"The attribute {column.name} must divide the cases into 2 to {MAX_GROUP_COUNT} groups; "
            f"got {group_count:,}. Choose another attribute."
        )
    return group_names


def compute_gower_terms(study: Study, rows: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Return each feature's term, from 0 to 1, of the Gower distance from each of the encoded `rows` to `row`.

    The result has the shape of `rows`. A missing value has distance 0 from another missing value, and 1 from any value.
    """
    ranges = get_feature_statistics(study).value_range
    distances = np.minimum(np.abs(rows - row) / np.where(ranges > 0, ranges, 1), 1)
    return np.where(np.isnan(distances), np.isnan(rows) != np.isnan(row), distances)


def counterpart(study: Study, case: object, attribute: str) -> str:
    """Find the case in another group that is most similar to `case`.

    Similarity is the Gower distance over all features except `attribute`.

    Parameters
    ----------
    study : Study
        The model and its data.
    case : object
        The id of the case.
    attribute : str
        The column of the cases that defines the groups, as in `fairness`.

    Returns
    -------
    str
        The id of the nearest evaluated case outside the group of `case`.

    Raises
    ------
    InputError
        If `case` or `attribute` does not exist, or `attribute` does not define 2 to 50 groups.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.counterpart(ex.load_study("bullets"), "40", "set")
    '294'
    """
    group_names = assign_groups(study, attribute)
    query = study.source_study.select([case])
    is_other_group = (group_names.loc[study.ids] != group_names[query.ids[0]]).to_numpy()
    candidate_indices = np.flatnonzero(EvaluatedCases.from_study(study).mask & is_other_group)
    feature_mask = np.array(study.features) != group_names.name
    if not feature_mask.all() and (group := study.feature_map.get_group(int(feature_mask.argmin()))):
        feature_mask[group.column_indices] = False
    distances = compute_gower_terms(study, study.case_rows[candidate_indices], query.rows[0])[:, feature_mask]
    return str(study.ids[candidate_indices[distances.sum(axis=1).argmin()]])


def flip_attribute(study: Study, case: object, attribute: str, *, label: object = None) -> pd.DataFrame:
    """Score a case again with only the feature `attribute` changed to each other group's median.

    If `attribute` is one of several mutually exclusive indicator columns, the case gets the other group's most frequent
    level.

    Parameters
    ----------
    study : Study
        The model and its data.
    case : object
        The id of the case.
    attribute : str
        The feature that defines the groups, as in `fairness`.
    label : object, optional
        The class to analyse. The default is the positive class of a binary classifier, and otherwise the first class.

    Returns
    -------
    pandas.DataFrame
        The unchanged case, then one row per other group. The columns are `value` (as text), `score` and, for a
        classifier, `call` (the predicted class).

    Raises
    ------
    InputError
        If `case` does not exist, or `attribute` is not a feature of the model or does not define 2 to 50 groups.

    Examples
    --------
    >>> import explainers as ex
    >>> table = ex.flip_attribute(ex.load_study("bullets"), "40", "ccf")
    >>> len(table), list(table.columns)
    (2, ['value', 'score', 'call'])
    """
    group_names = assign_groups(study, attribute)
    query = study.source_study.select([case])
    if group_names.name not in study.features:
        raise InputError(
            f"The attribute {group_names.name} is not a feature of the model, so it cannot change a score."
        )
    column_index = study.schema.get_index(str(group_names.name))
    selection = EvaluatedCases.from_study(study).select()
    values = pd.Series(selection.rows[:, column_index], selection.ids)
    medians = values.groupby(group_names).quantile(interpolation="lower")
    medians = medians.drop(group_names[query.ids[0]], errors="ignore")
    rows = np.repeat(query.rows, len(medians) + 1, axis=0)
    rows[1:, column_index] = medians
    feature = study.schema[column_index].distinguish_values(rows[:, column_index].tolist())
    value_texts = [feature.format_value(value) for value in rows[:, column_index]]
    if group := study.feature_map.get_group(column_index):
        codes = group.encode(selection.rows)
        for index, value in enumerate(medians, 1):
            code = pd.Series(codes[selection.rows[:, column_index] == value]).mode().min()
            rows[index, group.column_indices] = group.decode(np.array([code]))[0]
            value_texts[index] += f" ({group.feature.name} = {group.feature.format_value(code)})"
    scores = predict_encoded(study, rows)
    table = pd.DataFrame({"value": value_texts})
    table["score"] = scores[:, study.resolve_output(label)]
    if study.classes:
        table["call"] = [study.get_class_title(class_index) for class_index in study.predict_classes(scores, rows)]
    return table


@dataclass(frozen=True, eq=False)
class Fairness(NotebookDisplayMixin):
    """The result of `fairness`.

    Attributes
    ----------
    study : Study
        The model and its data.
    output : int
        The index of the analysed class.
    rates : pandas.DataFrame
        One row per group: its number of cases, mean score and, where the truth is known, error rates.
    contributions : pandas.DataFrame
        The mean attribution, by group (rows) and feature (columns).
    unit : str
        The unit of `contributions`.
    proxies : pandas.Series
        Per feature, Cramér's V with the groups, corrected for chance: 0 for noise, 1 for a perfect proxy.
    notes : tuple of str
        Which cases were excluded or sampled.
    """

    study: Study
    output: int
    rates: pd.DataFrame
    contributions: pd.DataFrame
    unit: str
    proxies: pd.Series
    notes: tuple[str, ...]


def fairness(study: Study, attribute: str, *, label: object = None) -> Fairness:
    """Compare the model's rates and attributions across the groups that `attribute` defines.

    All statistics use the evaluated cases, as in `performance`.

    Parameters
    ----------
    study : Study
        The model and its data.
    attribute : str
        A column of the cases; it need not be a feature. Each value is a group, except that a numeric column with more
        than six distinct values is split at its median.
    label : object, optional
        The class to analyse. The default is the positive class of a binary classifier, and otherwise the first class.

    Returns
    -------
    Fairness
        The `rates` by group, the mean `contributions` by group and feature, and the `proxies` by feature.

    Raises
    ------
    InputError
        If `attribute` does not exist or does not define 2 to 50 groups, or `label` is not a class.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.fairness(ex.load_study("bullets"), "set").rates["cases"].to_dict()
    {'Set A': 176, 'Set B': 155}
    """
    group_names = assign_groups(study, attribute)
    output = study.resolve_output(label)
    evaluated = EvaluatedCases.from_study(study)
    explained = explain_evaluated_cases(study, FLOOR, output, MAX_EXPLAINED_CASE_COUNT)
    proxy_cases = evaluated.select().subsample(MAX_PROXY_CASE_COUNT)
    rates = compute_group_rates(evaluated, output, group_names.loc[study.ids].to_numpy())
    contributions = explained.weights.groupby(group_names.loc[explained.selection.ids].to_numpy()).mean()
    notes = *evaluated.get_notes(), *describe_sample(explained.selection, "the contributions")
    return Fairness(
        study,
        output,
        rates=rates.dropna(axis=1, how="all").rename_axis(group_names.name),
        contributions=contributions.rename_axis(group_names.name),
        unit=explained.unit,
        proxies=_compute_proxy_strengths(study, proxy_cases, group_names),
        notes=(*notes, *describe_sample(proxy_cases, "the stand-ins"), *explained.method_notes),
    )


def _compute_proxy_strengths(study: Study, selection: Selection, group_names: pd.Series) -> pd.Series:
    """Return the association of each other feature with `group_names` over `selection`, in descending order."""
    group_codes, _ = pd.factorize(group_names.loc[selection.ids])
    proxies = {}
    for j, feature in enumerate(study.schema):
        if feature.name != group_names.name:
            with report_step("Finding stand-ins", j / len(study.schema)):
                is_numeric = feature.levels is None
                proxies[feature.name] = compute_corrected_cramers_v(selection.rows[:, j], is_numeric, group_codes)
    return pd.Series(proxies, dtype=float).sort_values(ascending=False, kind="stable")
