"""`Method` and `Explanation`: the interface and the result type that all explanation methods share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from explainers.core.cached_property import locked_cached_property
from explainers.core.errors import InputError, check_count
from explainers.core.formatting import to_text
from explainers.core.notebook_display import NotebookDisplayMixin
from explainers.core.schema import Schema
from explainers.methods.feature_groups import FeatureGroups
from explainers.methods.lime.conditions import format_conditions
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.parts import LimeParts, Parts
from explainers.methods.request import Request
from explainers.models.units import is_intermediate_unit
from explainers.studies.indicators.collapsed import CollapsedStudy
from explainers.studies.selection import Selection, get_mask_indices, is_mask
from explainers.studies.study import Study


def _make_reason_columns(result: "Explanation", k: int) -> dict[str, np.ndarray]:
    """Return the columns reason_N, feature_N and weight_N for ranks 1 to `k`; missing for a zero or NaN weight."""
    check_count("k", k)
    bin_texts = format_conditions(result.study.schema, result.selection.rows, result.fit) if result.settings else None
    cases = np.arange(len(result))
    columns = {}
    names = np.array(result.players.names, object)
    for rank, features in enumerate(result.order[:, :k].T, 1):
        weights = result.parts.weights[cases, features]
        nonzero_mask = np.nan_to_num(weights) != 0
        reasons = np.full(len(result), None)
        for j in np.unique(features[nonzero_mask]):
            case_indices = np.flatnonzero(nonzero_mask & (features == j))
            texts = _describe_values(result, case_indices, j)
            if bin_texts is not None:
                texts = _append_bins(texts, result, case_indices, j, bin_texts[case_indices, j])
            reasons[case_indices] = texts + _describe_directions(result, case_indices, weights[case_indices] > 0)
        columns[f"reason_{rank}"] = reasons
        columns[f"feature_{rank}"] = np.where(nonzero_mask, names[features], np.array(None))
        columns[f"weight_{rank}"] = np.where(nonzero_mask, weights, np.nan)
    return columns


def _describe_values(result: "Explanation", case_indices: np.ndarray, player_index: int) -> np.ndarray:
    """Return a phrase such as "size is 3 cm" for each of `case_indices`; for a group, only its title."""
    player = result.players[player_index]
    if result.groups and player.name in result.groups.features_by_group:
        return np.full(len(case_indices), player.title, object)
    codes, values = pd.factorize(result.player_values[case_indices, player_index], use_na_sentinel=False)
    units = ["" if np.isnan(value) else player.unit for value in values]
    texts = [f"{player.title} is {player.format_value(value)} {unit}".rstrip() for value, unit in zip(values, units)]
    return np.array(texts, object)[codes]


def _append_bins(
    texts: np.ndarray, result: "Explanation", case_indices: np.ndarray, player_index: int, bin_texts: np.ndarray
) -> np.ndarray:
    """Append LIME's bin to each of `texts` whose value lies in an interval, since the weight is relative to it."""
    if result.players[player_index].levels is not None:
        return texts
    values = result.selection.rows[case_indices, player_index]
    has_interval = ~np.isnan(result.fit.lower[case_indices, player_index]) & ~np.isnan(values)
    has_interval &= ~pd.Series(bin_texts).str.startswith(f"{result.players[player_index].name} = ").to_numpy(bool)
    return np.where(has_interval, texts + " (bin: " + bin_texts + ")", texts)


def _describe_directions(result: "Explanation", case_indices: np.ndarray, positive_mask: np.ndarray) -> np.ndarray:
    """Return a clause such as ", which pushes price up" for each of `case_indices`, by the sign of its weight."""
    study = result.study
    subject = "" if study.classes else f"{study.metadata.target} "
    texts = [
        [f", which pushes {subject}{study.describe_direction(output, is_positive)}" for is_positive in (False, True)]
        for output in range(max(len(study.classes), 1))
    ]
    return np.array(texts, object)[result.outputs[case_indices], positive_mask.astype(int)]


@dataclass(frozen=True)
class Method:
    """An explanation method. Append it to `registry.METHODS` to offer it in all interfaces.

    Attributes
    ----------
    key : str
        The identifier in command-line options, output tables and URLs.
    title : str
        The display name.
    explain : callable
        The function from a `Request` to an `Explanation`.
    supports_black_box : bool, default=True
        Whether the method applies to a model that is neither linear nor made of trees.
    is_additive : bool, default=True
        Whether the base plus the weights equals the model's score.
    inexact_title : str, default=""
        The display name for a model without trees, if it differs from `title`.
    options : tuple of str, default=()
        The supported options among "settings", "background", "unit" and "groups".
    """

    key: str
    title: str
    explain: Callable[[Request], "Explanation"]
    supports_black_box: bool = True
    is_additive: bool = True
    inexact_title: str = ""
    options: tuple[str, ...] = ()

    def get_title(self, study: Study) -> str:
        return self.inexact_title if self.inexact_title and not study.model.has_trees else self.title

    def is_applicable(self, study: Study) -> bool:
        return self.supports_black_box or study.model.has_exact_attributions


def _get_text_dtype() -> pd.StringDtype:
    """Return the "str" dtype of pandas 3: missing values are NaN, and an all-missing column stays text in Parquet."""
    try:
        return pd.StringDtype("pyarrow", na_value=np.nan)
    except TypeError:  # pandas 2.2
        return pd.StringDtype("pyarrow_numpy")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(NotebookDisplayMixin):
    """The attributions of one method for some cases: `base` plus the sum of `weights` equals `prediction`.

    The exception is LIME's ridge surrogate with "local" sampling, for which `base` alone equals `prediction`.

    `explain_lime`, `explain_shap` and `explain_floor` return it. Its pandas attributes have one row per case.
    `result[0]` selects a case by position and `result["16"]` by id; slices and masks work too.

    Parameters
    ----------
    by : Method
        The method that computed the result.
    request : Request
        The study, the rows and the options.
    unit : str
        The unit of the weights, such as "probability" or "log-odds".
    outputs : ndarray of shape (case_count,)
        The index of the class that is explained for each case; 0 for a regression.
    parts : Parts
        The numeric arrays.
    method_notes : sequence of str, default=()
        The method's notes. `notes` adds those of the row selection.
    exact : bool, default=True
        False if the permutation explainer or the model's library computed the values.
    groups : FeatureGroups, optional
        The feature groups, if any.

    Attributes
    ----------
    weights, feature_values : DataFrame
        The attributions (NaN where LIME did not select a feature) and the explained values, by case and feature.
    base, prediction, score : Series
        The intercept of the explanation, its estimate of the score, and the model's output, all in `unit`.
    final_score : Series
        The score in the model's final unit, such as a probability where `unit` is log-odds.
    label : Series
        The class that is explained.
    r2, slopes, conditions : Series, DataFrame, DataFrame
        LIME only: the surrogate's weighted R², the slopes of unbinned features, and each weight's bin or rule.
    bootstrap : Series
        forestFloor only: the difference between the trees' mean root value and the training mean.
    notes : tuple of str
        Caveats for reading the result, such as excluded rows and the meaning of `base`.

    Examples
    --------
    >>> import explainers as ex
    >>> result = ex.explain_shap(ex.load_study("iris"), ["5", "70"])
    >>> result.weights.shape, result.label.tolist()
    ((2, 4), ['setosa', 'versicolor'])
    """

    by: Method
    request: Request
    unit: str
    outputs: np.ndarray
    parts: Parts
    method_notes: Sequence[str] = ()
    exact: bool = True
    groups: FeatureGroups | None = None

    @property
    def study(self) -> Study:
        return self.request.study

    @property
    def selection(self) -> Selection:
        return self.request.selection

    @property
    def reference(self) -> bool:
        """Whether the explained rows are reference rows rather than cases."""
        return self.request.reference

    @property
    def players(self) -> Schema:
        """The columns of `weights` (players, in Shapley terms): the features, or groups and then ungrouped features."""
        return self.groups.players if self.groups else self.study.schema

    @property
    def player_values(self) -> np.ndarray:
        """The encoded rows with one column per player; NaN for a group."""
        return self.groups.get_player_values(self.selection.rows) if self.groups else self.selection.rows

    def require_ungrouped(self, purpose: str) -> None:
        """Check that the result has one weight per feature.

        Parameters
        ----------
        purpose : str
            The start of the error message, such as "The beeswarm needs".

        Raises
        ------
        InputError
            If the result has feature groups.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.explain_shap(ex.load_study("iris"), ["5"]).require_ungrouped("The beeswarm needs")
        """
        if self.groups:
            raise InputError(f"{purpose} one weight per feature, but this result has groups. Explain without them.")

    def sum_groups(self, groups: FeatureGroups | None) -> "Explanation":
        """Sum the weights within each feature group.

        Parameters
        ----------
        groups : FeatureGroups or None
            The groups, validated against the study's schema.

        Returns
        -------
        Explanation
            A result with one weight per player, or `self` if `groups` is None or the result is grouped already.

        Examples
        --------
        >>> import explainers as ex
        >>> from explainers.methods.feature_groups import FeatureGroups
        >>> result = ex.explain_floor(ex.load_study("iris"), ["5"])
        >>> groups = FeatureGroups.from_spec(result.study.schema, {"petal": ["petal_length", "petal_width"]})
        >>> list(result.sum_groups(groups).weights)
        ['petal', 'sepal_length', 'sepal_width']
        """
        if groups is None or self.groups:
            return self
        parts = replace(self.parts, weights=groups.sum_by_player(self.parts.weights))
        return replace(self, parts=parts, method_notes=[*self.method_notes, groups.note], groups=groups)

    def collapse(self) -> "Explanation":
        """Sum the weights of each set of indicator columns, which gives the columns of a LIME result.

        Returns
        -------
        Explanation
            A result with one weight per independent feature, or `self` if the study has no indicator columns.

        Raises
        ------
        InputError
            If the result has both indicator columns and feature groups.

        Examples
        --------
        >>> import pandas as pd
        >>> import explainers as ex
        >>> table = pd.get_dummies(pd.DataFrame({"plan": ["basic", "pro", "team"] * 10}), dtype=int)
        >>> study = ex.Study(None, table, target=[1.5, 2.5, 4.0] * 10)
        >>> list(ex.explain_shap(study, [0]).collapse().weights)
        ['plan']
        """
        request = self.request.collapse()
        if request is self.request:
            return self
        self.require_ungrouped("Summing indicator columns needs")
        weights = self.study.feature_map.sum_by_feature(self.parts.weights)
        return replace(self, request=request, parts=replace(self.parts, weights=weights))

    def expand(self) -> "Explanation":
        """Convert a result by independent feature to one by table column, dropping LIME's extra arrays.

        The weight of a set of indicator columns goes to the case's active column, or to the first if none is active.

        Returns
        -------
        Explanation
            A result with one weight per table column, or `self` if it is not collapsed.

        Examples
        --------
        >>> import pandas as pd
        >>> import explainers as ex
        >>> table = pd.get_dummies(pd.DataFrame({"plan": ["basic", "pro", "team"] * 10}), dtype=int)
        >>> study = ex.Study(None, table, target=[1.5, 2.5, 4.0] * 10)
        >>> list(ex.explain_lime(study, [1]).expand().weights.dropna(axis=1))
        ['plan_pro']
        """
        study = self.study
        if not isinstance(study, CollapsedStudy):
            return self
        rows = study.source_map.expand_rows(self.selection.rows)
        column_indices = np.tile(study.source_map.column_index_by_feature, (len(self), 1))
        for index, group in study.source_map.group_by_feature.items():
            column_indices[:, index] = group.column_indices[rows[:, group.column_indices].argmax(axis=1)]
        weights = np.full(rows.shape, np.nan)
        np.put_along_axis(weights, column_indices, self.parts.weights, axis=1)
        request = replace(self.request, study=study.source, selection=replace(self.selection, rows=rows))
        parts = Parts(weights, self.parts.base, self.parts.prediction, self.parts.score)
        return replace(self, request=request, parts=parts)

    @property
    def method(self) -> str:
        """The method's key, such as "lime"."""
        return self.by.key

    @property
    def notes(self) -> tuple[str, ...]:
        """Caveats for reading the result, such as excluded rows and the meaning of `base`."""
        return *self.selection.notes, *self.method_notes

    @property
    def settings(self) -> LimeSettings | None:
        """LIME's settings; None for another method."""
        return self.request.settings if isinstance(self.parts, LimeParts) else None

    @property
    def fit(self) -> LimeParts:
        """LIME's arrays. Raises InputError for a result of another method."""
        if not isinstance(self.parts, LimeParts):
            raise InputError(f"This needs a result of LIME, not of {self.name}.")
        return self.parts

    def __len__(self) -> int:
        return len(self.outputs)

    def __repr__(self) -> str:
        return f"<Explanation by {self.name} of {len(self):,} cases>\n{self.weights!r}"

    @property
    def name(self) -> str:
        """The method's display name, such as "TreeSHAP"."""
        return self.by.get_title(self.study)

    @locked_cached_property
    def index(self) -> pd.Index:
        """The index labels of the explained rows in the study's cases or reference."""
        return (self.study.reference if self.reference else self.study.cases).index[self.selection.indices]

    def _make_series(self, name: str) -> pd.Series:
        """Return the array `name` of `parts` as a Series; all NaN if this method has no such array."""
        return pd.Series(getattr(self.parts, name, np.nan), self.index, name=name, copy=True)

    def _make_frame(self, values: np.ndarray | float | str) -> pd.DataFrame:
        return pd.DataFrame(values, self.index, self.players.names, copy=True)

    @property
    def weights(self) -> pd.DataFrame:
        """The attributions by case and feature; NaN where LIME did not select the feature."""
        return self._make_frame(self.parts.weights)

    @property
    def base(self) -> pd.Series:
        """The value to which the weights are added."""
        return self._make_series("base")

    @property
    def prediction(self) -> pd.Series:
        """The explanation's estimate of the score."""
        return self._make_series("prediction")

    @property
    def score(self) -> pd.Series:
        """The model's output, in `unit`."""
        return self._make_series("score")

    @property
    def final_score(self) -> pd.Series:
        """The score in the model's final unit, such as a probability where `score` is in log-odds."""
        return pd.Series(self._compute_final_scores(), self.index, name="final_score")

    def _compute_final_scores(self) -> np.ndarray:
        return self.request.predict(self.selection.rows)[np.arange(len(self)), self.outputs]

    @property
    def r2(self) -> pd.Series:
        """LIME: the surrogate's weighted R² on its samples."""
        return self._make_series("r2")

    @property
    def slopes(self) -> pd.DataFrame:
        """LIME: an unbinned feature's coefficient per reference standard deviation."""
        return self._make_frame(self.fit.slopes if self.settings else np.nan)

    @property
    def bootstrap(self) -> pd.Series:
        """forestFloor: the trees' mean root value minus the training mean. It is part of `base`."""
        return self._make_series("bootstrap")

    @property
    def label(self) -> pd.Series:
        """The class that is explained."""
        return pd.Series(np.array(self.study.classes or [""], object)[self.outputs], self.index, name="label")

    @property
    def feature_values(self) -> pd.DataFrame:
        """The decoded values that were explained, by case and feature."""
        return self.study.schema.decode(self.selection.rows).set_axis(self.index)

    @property
    def values(self) -> NoReturn:
        """Raise `AttributeError`: the name means attributions in shap, and could be mistaken for feature values."""
        raise AttributeError(
            "Explanation has no attribute 'values'. Use 'weights' for the attributions (shap's 'values'), "
            "'feature_values' for the inputs (shap's 'data'), or to_shap() for a shap.Explanation."
        )

    def _reindex_by_player(self, values: pd.DataFrame) -> pd.DataFrame:
        """Return `values`, which has one column per feature, with one column per player; NaN for a group."""
        if self.groups is None:
            return values
        ungrouped_names = self.players.names[len(self.groups.features_by_group) :]
        return values[ungrouped_names].reindex(columns=self.players.names)

    @locked_cached_property
    def conditions(self) -> pd.DataFrame:
        """LIME: the bin or rule that each weight belongs to."""
        texts = format_conditions(self.study.schema, self.selection.rows, self.fit) if self.settings else ""
        return self._make_frame(texts)

    @locked_cached_property
    def order(self) -> np.ndarray:
        """For each case, the player indices by descending |weight|. Unselected features come last."""
        return np.argsort(-np.nan_to_num(np.abs(self.parts.weights), nan=-1), axis=1, kind="stable")

    @locked_cached_property
    def shuffled_indices(self) -> np.ndarray:
        """A pseudo-random permutation of the cases that depends only on their values and ids.

        Sampling and tie-breaking use it, so that they are independent of the order of the input rows.
        """
        value_hashes = pd.util.hash_pandas_object(pd.DataFrame(self.selection.rows), index=False)
        id_hashes = pd.util.hash_pandas_object(self.selection.ids)
        return np.lexsort((id_hashes, value_hashes))

    def get_case_index(self, case: object = None) -> int:
        """Return the position of a case in this result.

        Parameters
        ----------
        case : str or int, optional
            The case id. The default is the first case.

        Returns
        -------
        int
            The index of the case along the first axis of the result's arrays.

        Raises
        ------
        InputError
            If the result does not contain `case`.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.explain_shap(ex.load_study("iris"), ["5", "70"]).get_case_index("70")
        1
        """
        if case is not None and to_text(case) not in self.selection.ids:
            raise InputError(f"This result does not contain case {to_text(case)!r}.")
        return 0 if case is None else int(self.selection.ids.get_indexer_for([to_text(case)])[0])

    def __getitem__(self, key: Any) -> "Explanation":
        """Select cases by position, slice or mask, or one case by its id as a string. An integer is a position."""
        if isinstance(key, str):
            return self.take(np.array([self.get_case_index(key)]))
        if is_mask(key, self.selection.ids):
            return self.take(get_mask_indices(key, self.selection.ids))
        try:
            return self.take(np.atleast_1d(np.arange(len(self))[key]))
        except IndexError:
            raise InputError(f'{key!r} is no position among {len(self):,} cases. Quote an id: ["{key}"].') from None

    def __iter__(self) -> Iterator["Explanation"]:
        return (self[position] for position in range(len(self)))

    def take(self, indexer: slice | np.ndarray) -> "Explanation":
        """Select cases by position.

        Parameters
        ----------
        indexer : slice or ndarray
            A slice, integer indices or a boolean mask.

        Returns
        -------
        Explanation
            The result for the selected cases.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.explain_shap(ex.load_study("iris"), ["5", "70"]).take(slice(1, None)).index.tolist()
        ['70']
        """
        request = replace(self.request, selection=self.selection[indexer])
        return replace(self, request=request, outputs=self.outputs[indexer], parts=self.parts[indexer])

    def explain_class(self, output: int) -> "Explanation":
        """Explain the same rows by the same method for one class.

        Parameters
        ----------
        output : int
            The index of the class in `study.classes`.

        Returns
        -------
        Explanation
            A new result, or `self` if every row is already explained for that class.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.explain_shap(ex.load_study("iris"), ["5"]).explain_class(2).label.tolist()
        ['virginica']
        """
        if (self.outputs == output).all():
            return self
        return self.by.explain(replace(self.request, label=self.study.get_class_label(output)))

    def to_single_class(self) -> "Explanation":
        """Explain all rows for one class, as a plot of many rows requires.

        Returns
        -------
        Explanation
            The result for the lowest class index in `outputs`.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.explain_shap(ex.load_study("iris"), ["70", "5"]).to_single_class().label.tolist()
        ['setosa', 'setosa']
        """
        return self.explain_class(int(self.outputs.min()))

    def to_frame(self) -> pd.DataFrame:
        """Return a long table with one row per case and weighted feature, by descending |weight| within a case.

        Returns
        -------
        DataFrame
            The columns are `case`, `method`, `label`, `score`, `base`, `prediction`, `feature`, `value`, `condition`
            and `weight`; then `r2` and `slope` for LIME; then `unit`, and `final_score` if `unit` is not the model's
            final unit. `value` is text if any feature is a category or a date.

        Examples
        --------
        >>> import explainers as ex
        >>> table = ex.explain_shap(ex.load_study("iris"), ["5"]).to_frame()
        >>> len(table), sorted(table.feature[:2])
        (4, ['petal_length', 'petal_width'])
        """
        case, rank = np.nonzero(~np.isnan(np.take_along_axis(self.parts.weights, self.order, axis=1)))
        feature = self.order[case, rank]
        text_dtype = _get_text_dtype()

        def take_texts(choices: Sequence[str] | pd.Index, indices: np.ndarray) -> Any:
            return pd.array(choices, dtype=text_dtype).take(indices)

        def repeat_text(text: str) -> Any:
            return take_texts([text], np.zeros_like(case))

        value: Any = self.player_values[case, feature]
        if any(player.levels is not None or player.date_encoder for player in self.players):
            readable = self.study.schema.decode_for_display(self.selection.rows)
            decoded = self._reindex_by_player(readable).astype(object).where(~np.isnan(self.player_values))
            value = pd.array(decoded.to_numpy()[case, feature], dtype=text_dtype)
        table = {
            "case": take_texts(self.selection.ids, case),
            "method": repeat_text(self.method),
            "label": take_texts(self.study.classes or [""], self.outputs[case]),
            "score": self.parts.score[case],
            "base": self.parts.base[case],
            "prediction": self.parts.prediction[case],
            "feature": take_texts(self.players.names, feature),
            "value": value,
            "condition": repeat_text(""),
            "weight": self.parts.weights[case, feature],
        }
        if self.settings:
            # `self.conditions` needs `index`, which is unavailable on a cluster: a worker's study has no cases.
            rules = format_conditions(self.study.schema, self.selection.rows, self.fit)
            table["condition"] = pd.array(rules[case, feature], dtype=text_dtype)
            table["r2"] = self.fit.r2[case]
            table["slope"] = self.fit.slopes[case, feature]
        table["unit"] = repeat_text(self.unit)
        if is_intermediate_unit(self.unit, self.study.model.unit):
            table["final_score"] = self._compute_final_scores()[case] if len(self) else np.empty(0)
        return pd.DataFrame(table, copy=False)

    def top(self, k: int = 3) -> pd.DataFrame:
        """Return reason codes: the largest weights of each case as sentences, one row per case.

        Parameters
        ----------
        k : int, default=3
            The maximum number of reasons per case.

        Returns
        -------
        DataFrame
            Indexed like the cases. The columns are `case`, `method`, `label` and the model's final `score`; then
            `reason_1`, `feature_1`, `weight_1` and so on; then the `unit` of the weights.

        Raises
        ------
        InputError
            If `k` is not a positive integer.

        Examples
        --------
        >>> import explainers as ex
        >>> list(ex.explain_shap(ex.load_study("iris"), ["5"]).top(1))
        ['case', 'method', 'label', 'score', 'reason_1', 'feature_1', 'weight_1', 'unit']
        """
        return self.to_reason_frame(k).set_axis(self.index)

    def to_reason_frame(self, k: int) -> pd.DataFrame:
        """Return the table of `top` with a default index, which needs no access to the study's cases.

        Parameters
        ----------
        k : int
            The maximum number of reasons per case.

        Returns
        -------
        DataFrame
            One row per case, with the columns of `top`.

        Raises
        ------
        InputError
            If `k` is not a positive integer.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.explain_shap(ex.load_study("iris"), ["5", "70"]).to_reason_frame(2).case.to_dict()
        {0: '5', 1: '70'}
        """
        has_final_score = is_intermediate_unit(self.unit, self.study.model.unit)
        case_columns = {
            "case": self.selection.ids,
            "method": self.method,
            "label": np.array(self.study.classes or [""], object)[self.outputs],
            "score": self._compute_final_scores() if has_final_score else self.parts.score,
        }
        table = pd.DataFrame(case_columns | _make_reason_columns(self, k) | {"unit": self.unit})
        return table.astype({name: _get_text_dtype() for name, dtype in table.dtypes.items() if dtype.kind != "f"})

    def to_shap(self) -> Any:
        """Convert the result for the plots of the shap package.

        Returns
        -------
        shap.Explanation
            The values for one class (see `to_single_class`), which `output_names` names. A feature that LIME did not
            select has the value 0.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.explain_shap(ex.load_study("iris"), ["5"]).to_shap().values.shape
        (1, 4)
        """
        import shap

        result = self.to_single_class()
        return shap.Explanation(
            np.nan_to_num(result.parts.weights),
            result.parts.base.copy(),
            result.player_values.copy(),
            display_data=result._reindex_by_player(result.feature_values).to_numpy(),
            feature_names=self.players.names,
            output_names=self.study.get_class_label(int(result.outputs[0])),
        )
