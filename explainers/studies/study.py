"""The `Study` class: a model, the data that it was trained on, and the cases to explain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import FrozenInstanceError, replace
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from explainers.core.arguments import validate_arguments
from explainers.core.cached_property import locked_cached_property
from explainers.core.dates import check_max_year
from explainers.core.errors import InputError, format_list
from explainers.core.formatting import format_count, truncate_text
from explainers.core.hashing import compute_sha256
from explainers.core.messages import Option
from explainers.core.notes import describe_unscorable_cases
from explainers.core.schema import Glossary, Schema
from explainers.models.decision_rules import DecisionRule
from explainers.models.protocol import Model
from explainers.models.units import get_score_total
from explainers.runtime.cache import SHARED_CACHE, Cache
from explainers.studies.construction import frames
from explainers.studies.construction.builder import StudyBuilder, make_decision_rule, replace_cases
from explainers.studies.construction.class_labels import ClassLabels
from explainers.studies.construction.parsed_table import ParsedTable, resolve_table
from explainers.studies.domain import CaseDomain
from explainers.studies.indicators.feature_map import FeatureMap
from explainers.studies.metadata import StudyMetadata
from explainers.studies.query.evaluator import evaluate_condition
from explainers.studies.scoring import predict_encoded
from explainers.studies.selection import Cases, Selection, get_mask_indices, get_requested_ids, is_mask
from explainers.studies.state import StudyState

T = TypeVar("T")
EXPLAIN_REFERENCE_HINT = Option(
    python="To explain it, pass `reference=True`.",
    cli="To explain it, add --reference.",
    dashboard="To explain it, upload the table under “Cases to explain” too.",
)


def _delegate_to_state(path: str) -> Any:
    """Return a read-only property for the attribute at the dotted `path` in a study's `StudyState`."""
    return property(attrgetter(f"_state.{path}"))


class Study:
    """A model, its reference table and the cases to explain, validated against each other.

    A study is immutable, and holds copies of the model and the tables. Methods such as `with_cases` and `where` return
    variants. Of two classes, the positive one is always the second.

    Parameters
    ----------
    model : estimator, callable or None
        A fitted model or a prediction function. None fits a seeded random forest to `target`.
    reference : DataFrame, array, Series or path
        The training rows, or a sample like them. A frame or an array reaches the model unchanged, whereas the values
        of a table file are matched to the model's levels. A Series is the column of a model with one feature, or else
        one row.
    cases : DataFrame, array, Series or path, optional
        The rows to explain, with a unique index. By default, the reference rows.
    target : str, Series or array, optional
        The labels of the reference, or the name of their column. A Series is aligned by id.
    truth : str, Series or array, optional
        The labels of the cases. By default their column named `target`, if they have it.
    weights : str, Series or array, optional
        Non-negative frequency weights of the reference rows.
    threshold : float, optional
        The lowest score at which the positive one of two classes is predicted. By default the model's rule, or 0.5.
    classes : sequence, optional
        The labels that the model's integer codes stand for, in the order of the codes.
    positive : object, optional
        The label of the positive one of two classes.
    features : sequence of str, optional
        The columns to use, in order, if the model does not name them. For an array, the names of its columns.
    indicators : mapping of str to list of str, optional
        Named groups of mutually exclusive 0/1 columns. By default they are detected.
    glossary : mapping of str to dict, optional
        By feature, any of `title`, `unit`, `meaning` and `caveat`.
    lands : mapping of str to str, optional
        The columns for `set`, `bullet1`, `bullet2`, `land1` and `land2`, if they have other names.
    missing : float, optional
        The value that an XGBoost model treats as missing.
    rounds : int, optional
        The number of rounds of an XGBoost model to use.
    max_year : int, optional
        The latest year that a two-digit year can denote, in dates that are given as text.
    metadata : StudyMetadata, optional
        The title, class titles and other descriptive text.
    private : bool, default False
        Whether to keep everything out of the shared cache and off the disk.

    Attributes
    ----------
    features : list of str
        The names of the explained columns, which `schema` describes and encodes.
    classes : tuple of str
        The class labels in output order; empty for a regression.
    notes : tuple of str
        What was assumed, changed or excluded while the study was built.
    reference, cases : DataFrame
        The tables with their original index, which `target` and `truth` share. Unusable reference rows are omitted.
    reference_ids, ids : Index
        Those indexes as strings.
    reference_rows, case_rows : ndarray of shape (row_count, feature_count)
        The encoded rows: level codes for categories, and NaN for missing values.
    target_codes, truth_codes : ndarray of shape (row_count,)
        Each row's class index or numeric target; NaN if it is unknown.
    scorable_mask : ndarray of shape (case_count,)
        Whether the model can score each case. `errors_by_row` gives the reason, by case index, where it cannot.
    scores : ndarray of shape (case_count, output_count)
        The model's scores; NaN for an unscorable case.

    Raises
    ------
    InputError
        If an argument is invalid, or the model and the tables do not match.

    Examples
    --------
    >>> import pandas as pd
    >>> import explainers as ex
    >>> table = pd.DataFrame({"width": [1.0, 2.0, 3.0], "height": [4.0, 6.0, 5.0]})
    >>> study = ex.Study(lambda rows: rows.width * rows.height, table, cases=table[1:])
    >>> study.features, study.scores[:, 0].tolist()
    (['width', 'height'], [12.0, 15.0])
    """

    _state: StudyState
    derived: dict[str, Any]  # Objects that other modules derive from this instance. No variant inherits them.

    metadata: StudyMetadata = _delegate_to_state("metadata")
    notes: tuple[str, ...] = _delegate_to_state("metadata.notes")
    private: bool = _delegate_to_state("is_private")
    rule: DecisionRule | None = _delegate_to_state("rule")
    model: Model = _delegate_to_state("context.model")
    classes: tuple[str, ...] = _delegate_to_state("context.model.classes")
    # The fingerprint identifies the model independently of any unseen levels that the cases add.
    model_fingerprint: str | None = _delegate_to_state("context.outputs.model.fingerprint")
    max_year: int | None = _delegate_to_state("context.max_year")
    schema: Schema = _delegate_to_state("context.reference.schema")
    reference: pd.DataFrame = _delegate_to_state("reference_table")
    reference_ids: pd.Index = _delegate_to_state("context.reference.table.index")
    reference_rows: np.ndarray = _delegate_to_state("context.reference.rows")
    weights: np.ndarray = _delegate_to_state("context.reference.weights")
    target: pd.Series | None = _delegate_to_state("target")
    target_codes: np.ndarray = _delegate_to_state("context.outputs.target_codes")
    cases: pd.DataFrame = _delegate_to_state("cases.table")
    ids: pd.Index = _delegate_to_state("cases.ids")
    case_rows: np.ndarray = _delegate_to_state("cases.rows")
    cases_digest: str = _delegate_to_state("cases.digest")
    errors_by_row: dict[int, str] = _delegate_to_state("cases.errors_by_row")
    scorable_mask: np.ndarray = _delegate_to_state("cases.scorable_mask")
    truth: pd.Series | None = _delegate_to_state("cases.truth")
    truth_codes: np.ndarray = _delegate_to_state("cases.truth_codes")
    is_truth_hidden: bool = _delegate_to_state("cases.is_truth_hidden")  # True after `without_truth`.
    domain: CaseDomain = _delegate_to_state("cases.domain")
    measured_from: object = _delegate_to_state("cases.measured_from")  # See `with_cases`.

    @validate_arguments
    def __init__(
        self,
        model: Any,
        reference: Any,
        cases: Any = None,
        *,
        target: Any = None,
        truth: Any = None,
        weights: Any = None,
        threshold: float | None = None,
        classes: Sequence[object] | None = None,
        positive: object = None,
        features: Sequence[str] | None = None,
        indicators: Mapping[str, Sequence[str]] | None = None,
        glossary: Glossary | None = None,
        lands: Mapping[str, str] | None = None,
        missing: float | None = None,
        rounds: int | None = None,
        max_year: int | None = None,
        metadata: StudyMetadata | None = None,
        private: bool = False,
    ) -> None:
        check_max_year(max_year)
        builder = StudyBuilder(model, reference, cases, missing, rounds, private)
        builder.add_reference(target, weights, features, classes, glossary, max_year)
        builder.add_cases(truth, lands)
        self._initialize(builder.build(classes, positive, threshold, indicators, metadata))

    def _initialize(self, state: StudyState) -> None:
        object.__setattr__(self, "_state", state)
        object.__setattr__(self, "derived", {})

    def _with_state(self, state: StudyState) -> "Study":
        variant = object.__new__(type(self))
        variant._initialize(state)
        return variant

    def _replace(self, **changes: Any) -> "Study":
        return self._with_state(replace(self._state, **changes))

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to {name!r}: a Study is immutable")

    def __repr__(self) -> str:
        counts = {"feature": len(self.features), "reference row": len(self.reference), "case": len(self.cases)}
        sizes = ", ".join(format_count(count, noun) for noun, count in counts.items())
        return f"<Study {self.metadata.title!r}: {self.model.description}; {sizes}>"

    @property
    def features(self) -> list[str]:
        return self.schema.names

    @locked_cached_property
    def feature_map(self) -> FeatureMap:
        """The mapping from the columns of `schema` to independent features. Use it through `collapse_study`."""
        return FeatureMap(self.schema, self._state.context.indicator_groups).register_patterns(self.case_rows)

    @property
    def source_study(self) -> "Study":
        """The study from which `where` or `filter_by_ids` selected these cases; `self` if it is not a cohort."""
        return self._state.source_study or self

    @property
    def response_scale(self) -> str:
        """The transformed response that the scores predict, such as "log(price)", or "" if there is none."""
        return str(self._state.context.outputs.response_transform or "")

    @property
    def match_class(self) -> int | None:
        """The index of the class that means a match: by its name, or as the user's `positive`. None if unknown."""
        index = self._class_labels.match_index
        return 1 if index is None and self._state.context.outputs.is_positive_explicit else index

    @property
    def score_total(self) -> float:
        """The sum of the scores of two classes."""
        return get_score_total(self.model.unit)

    @property
    def threshold(self) -> float | None:
        """The positive class's score at which the predicted class changes; None unless there are two classes."""
        return self.rule.get_threshold(self.score_total) if self.rule and len(self.classes) == 2 else None

    @property
    def uses_model_rule(self) -> bool:
        """Whether classes are predicted by the model's decision rule, and not by a threshold that the user set."""
        return self.rule is self._state.context.outputs.rule

    @locked_cached_property
    def digest(self) -> str:
        """A hash of everything that a result depends on, except the cases and the threshold."""
        return compute_sha256(self._state.context.digest, self.metadata.class_titles, self.metadata.target)

    @locked_cached_property
    def scores(self) -> np.ndarray:
        def compute_scores() -> np.ndarray:
            scores = np.full((len(self.ids), max(len(self.classes), 1)), np.nan)
            scores[self.scorable_mask] = predict_encoded(self, self.case_rows[self.scorable_mask])
            return scores

        return self._state.cases.get_predictions("scores", compute_scores)

    @locked_cached_property
    def predicted_classes(self) -> np.ndarray:
        """The index of each case's predicted class; 0 for an unscorable case."""

        def compute_classes() -> np.ndarray:
            mask, predicted = self.scorable_mask, np.zeros(len(self.ids), int)
            predicted[mask] = self.predict_classes(self.scores[mask], self.case_rows[mask])
            return predicted

        # Variants share only the result of the model's rule, which may call the model. A threshold is cheap to apply.
        if not self.uses_model_rule:
            return compute_classes()
        return self._state.cases.get_predictions("classes", compute_classes)

    @locked_cached_property
    def reference_scores(self) -> np.ndarray:
        """The model's scores for the reference, with shape (row_count, output_count)."""
        return predict_encoded(self, self.reference_rows)

    @property
    def _class_labels(self) -> ClassLabels:
        return replace(self._state.context.outputs.classes, titles=self.metadata.class_titles)

    def with_cases(
        self,
        cases: Any,
        truth: Any = None,
        lands: Mapping[str, str] | None = None,
        *,
        classes: Sequence[object] | None = None,
        measured_from: object = None,
    ) -> "Study":
        """Return a study with the same model and reference, and other cases.

        Parameters
        ----------
        cases, truth, lands
            As for `Study`, except that `truth` has no default.
        classes : sequence, optional
            The labels that `truth` uses for the model's codes, if they differ from the study's.
        measured_from : object, optional
            The source of the cases' values, such as a set of scans.

        Returns
        -------
        Study

        Raises
        ------
        InputError
            If `cases` lacks a feature or repeats an id, or `truth` does not match the classes.

        Examples
        --------
        >>> import explainers as ex
        >>> study = ex.load_study("iris")
        >>> len(study.with_cases(study.reference[:3]).cases)
        3
        """
        return self._with_state(replace_cases(self._state, cases, truth, lands, classes, measured_from))

    def where(self, condition: str, *, label: object = None) -> "Study":
        """Return the cohort of the cases that satisfy a condition, as a study.

        Parameters
        ----------
        condition : str
            Such as `age > 50 and outcome = wrong`. It is parsed, and never run as code. Besides the cases' columns it
            may name the model's `score` and `call`, the `truth`, the `outcome`, the `error` and the `case` id.
        label : object, optional
            The class whose score `score` denotes. By default the positive one of two, else each case's highest.

        Returns
        -------
        Study

        Raises
        ------
        InputError
            If `condition` is invalid, or no case satisfies it.

        Examples
        --------
        >>> import explainers as ex
        >>> cohort = ex.load_study("iris").where("petal_length < 2")
        >>> sorted(set(cohort.truth))
        ['setosa']
        """
        mask = evaluate_condition(self, condition, label)
        if not mask.any():
            raise InputError(f"No case passes the condition {truncate_text(condition)!r}.")
        outer = self.metadata.cohort_condition
        return self._make_cohort(mask, f"({outer}) and ({condition})" if outer else condition)

    def filter_by_ids(self, ids: pd.Index) -> "Study":
        """Return the cohort of the cases with the given ids, in the study's order.

        Parameters
        ----------
        ids : Index of str
            The ids to keep. Unknown ones are ignored.

        Returns
        -------
        Study

        Examples
        --------
        >>> import explainers as ex
        >>> study = ex.load_study("iris")
        >>> len(study.filter_by_ids(study.ids[:5]).cases)
        5
        """
        return self._make_cohort(self.ids.isin(ids), self.metadata.cohort_condition)

    def _make_cohort(self, mask: np.ndarray, condition: str) -> "Study":
        metadata = replace(self.metadata, notes=self._state.reference_notes, cohort_condition=condition)
        cases = self._state.cases.take_rows(np.flatnonzero(mask))
        return self._replace(cases=cases, metadata=metadata, source_study=self.source_study)

    @validate_arguments
    def with_threshold(self, threshold: float | None) -> "Study":
        """Return the study with another decision threshold.

        Parameters
        ----------
        threshold : float or None
            The lowest score at which the positive class is predicted. None restores the model's rule.

        Returns
        -------
        Study

        Raises
        ------
        InputError
            If the model does not have two classes, or `threshold` is outside the range of its scores.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.load_study("bullets").with_threshold(0.3).threshold
        0.3
        """
        return self._replace(rule=make_decision_rule(self._state.context.outputs, threshold))

    def with_metadata(self, metadata: StudyMetadata) -> "Study":
        """Return the study with other descriptive text.

        Parameters
        ----------
        metadata : StudyMetadata
            The replacement for `self.metadata`, including the notes.

        Returns
        -------
        Study

        Examples
        --------
        >>> from dataclasses import replace
        >>> import explainers as ex
        >>> study = ex.load_study("iris")
        >>> study.with_metadata(replace(study.metadata, title="Flowers")).metadata.title
        'Flowers'
        """
        return self._replace(metadata=metadata)

    def with_text_ids(self) -> "Study":
        """Return the study with its tables indexed by the string ids, as for a study that is loaded from files.

        Returns
        -------
        Study

        Examples
        --------
        >>> import explainers as ex
        >>> ex.Study(lambda rows: rows.x0, [[1.0], [2.0]]).with_text_ids().cases.index.tolist()
        ['0', '1']
        """
        table, truth = self.cases.set_axis(self.ids), frames.with_index(self.ids, self.truth)
        return self._replace(
            cases=replace(self._state.cases, table=table, truth=truth),
            reference_table=self.reference.set_axis(self.reference_ids),
            target=frames.with_index(self.reference_ids, self.target),
        )

    def without_truth(self) -> "Study":
        """Return the study without the truth of its cases. Reports then call it "hidden", unless there was none.

        Returns
        -------
        Study

        Examples
        --------
        >>> import explainers as ex
        >>> study = ex.load_study("iris").without_truth()
        >>> study.truth, study.is_truth_hidden
        (None, True)
        """
        is_hidden = self.is_truth_hidden or self.truth is not None
        codes = np.full(len(self.ids), np.nan)
        return self._replace(cases=replace(self._state.cases, truth=None, truth_codes=codes, is_truth_hidden=is_hidden))

    def with_private_cache(self) -> "Study":
        """Return the study with an empty cache of its own. It writes nothing to the shared cache or the disk.

        Returns
        -------
        Study

        Examples
        --------
        >>> import explainers as ex
        >>> ex.load_study("iris").with_private_cache().private
        True
        """
        cases = replace(self._state.cases, predictions=self._state.cases.predictions.copy())
        return self._replace(cases=cases, is_private=True, private_cache=Cache())

    def cached(self, *key: object, compute: Callable[[], T], always_persist: bool = False, is_large: bool = False) -> T:
        """Return a cached value, and compute it on a cache miss.

        Parameters
        ----------
        *key : object
            Arrays, or values with a stable repr. With the model and the reference, they must determine the value.
        compute : callable
            Returns the value, and takes no arguments.
        always_persist : bool, default False
            Whether to write a dict of arrays to the disk cache even if it was fast to compute.
        is_large : bool, default False
            Whether the value is large but cheap, so that only the last few such values are kept.

        Returns
        -------
        object
            The result of `compute`, which the caller must not modify.

        Examples
        --------
        >>> import explainers as ex
        >>> study = ex.load_study("iris").with_private_cache()
        >>> study.cached("example", compute=lambda: 1), study.cached("example", compute=lambda: 2)
        (1, 1)
        """
        cache = self._state.private_cache if self.private or self.model.digest is None else SHARED_CACHE
        return cache.get_or_compute((self.digest, *key), compute, always_persist, is_large)

    def predict(self, table: Any) -> np.ndarray:
        """Return the model's scores for a table.

        Parameters
        ----------
        table : DataFrame, array or path
            A DataFrame's columns are matched by name, and extra columns are ignored. An array holds the original
            feature values in the model's column order.

        Returns
        -------
        ndarray of shape (row_count, class_count)
            A regression has one column.

        Raises
        ------
        InputError
            If a feature is absent or a row cannot be scored.

        Examples
        --------
        >>> import explainers as ex
        >>> study = ex.load_study("iris")
        >>> study.predict(study.reference[:2]).shape
        (2, 3)
        """
        table, parse_info = resolve_table(table)
        frame = frames.to_frame(table, "table", self._state.context.columns, self._state.context.sparse_fill_value)
        cases = frames.reset_ids(frame)
        study = self.with_cases(ParsedTable(cases, parse_info) if parse_info else cases)
        if study.errors_by_row:
            row_index, reason = min(study.errors_by_row.items())
            raise InputError(f"Row {frame.index[row_index]!r} of table cannot be scored: {reason}.")
        return study.scores.copy()

    def predict_classes(self, scores: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Apply the study's decision rule to scores.

        Parameters
        ----------
        scores : ndarray of shape (row_count, output_count)
            The model's scores.
        rows : ndarray of shape (row_count, feature_count), optional
            The encoded rows behind `scores`. If they are given and no threshold is set, a black box with its own
            `predict` method decides.

        Returns
        -------
        ndarray of shape (row_count,)
            Class indices; zeros for a regression.

        Examples
        --------
        >>> import numpy as np
        >>> import explainers as ex
        >>> ex.load_study("iris").predict_classes(np.array([[0.1, 0.2, 0.7]])).tolist()
        [2]
        """
        if rows is not None and self.uses_model_rule and self.model.native_classifier is not None:
            return self.model.native_classifier(rows)
        return self.rule.predict_classes(scores) if self.rule else np.zeros(len(scores), int)

    def find_output(self, label: object) -> int:
        """Return the output index of a class.

        Parameters
        ----------
        label : object
            The class's label, its title, or the model's code for it.

        Returns
        -------
        int

        Raises
        ------
        InputError
            If there is no such class.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.load_study("iris").find_output("virginica")
        2
        """
        if not self.classes:
            raise InputError(f"The label is {label!r}, but a regression has no classes. Leave the label out.")
        return self._class_labels.find_index(label)

    def resolve_output(self, label: object = None) -> int:
        """Return the index of the output that a view of many rows shows.

        Parameters
        ----------
        label : object, optional
            As for `find_output`. By default the positive one of two classes, else the first output.

        Returns
        -------
        int

        Raises
        ------
        InputError
            If `label` is not a class.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.load_study("bullets").resolve_output()
        1
        """
        return int(len(self.classes) == 2) if label is None else self.find_output(label)

    def get_class_label(self, output: int) -> str | None:
        """Return the label of a class.

        Parameters
        ----------
        output : int
            The index of the class.

        Returns
        -------
        str or None
            None for a regression.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.load_study("iris").get_class_label(0)
        'setosa'
        """
        return self.classes[output] if self.classes else None

    def get_class_title(self, output: int) -> str:
        """Return the display text of a class.

        Parameters
        ----------
        output : int
            The index of the class.

        Returns
        -------
        str
            For a regression, the name of the target.

        Examples
        --------
        >>> import explainers as ex
        >>> ex.load_study("bullets").get_class_title(1)
        'match'
        """
        return self._class_labels.get_title(output) if self.classes else self.metadata.target

    def get_class_threshold(self, output: int) -> float:
        """Return the decision threshold in terms of the score of either class. The study must have two classes.

        Parameters
        ----------
        output : int
            1 for the positive class, and 0 for the other.

        Returns
        -------
        float

        Examples
        --------
        >>> import explainers as ex
        >>> ex.load_study("bullets").with_threshold(0.25).get_class_threshold(0)
        0.75
        """
        assert self.threshold is not None
        return self.threshold if output else self.score_total - self.threshold

    def describe_direction(self, output: int, is_positive: bool) -> str:
        """Return the phrase for the sign of an attribution.

        Parameters
        ----------
        output : int
            The index of the explained class.
        is_positive : bool
            Whether the attribution raises that class's score.

        Returns
        -------
        str
            For a regression, "up" or "down".

        Examples
        --------
        >>> import explainers as ex
        >>> ex.load_study("iris").describe_direction(0, is_positive=False)
        'away from “setosa”'
        """
        if not self.classes:
            return "up" if is_positive else "down"
        return f"{'towards' if is_positive else 'away from'} “{self.get_class_title(output)}”"

    def resolve_cases(self, cases: Cases, use_reference: bool = False) -> "Study":
        """Return a study that contains `cases`.

        Parameters
        ----------
        cases, use_reference
            As for `select`.

        Returns
        -------
        Study
            `self` if `use_reference` is true, if `cases` is not a DataFrame, or if every row of `cases` equals the
            existing case with the same id. Otherwise `self.with_cases(cases)`.

        Examples
        --------
        >>> import explainers as ex
        >>> study = ex.load_study("iris")
        >>> study.resolve_cases(study.cases[:2]) is study
        True
        """
        if not isinstance(cases, pd.DataFrame) or use_reference:
            return self
        variant = self.with_cases(cases)
        indices = self.ids.get_indexer(variant.ids)
        is_subset = (indices >= 0).all() and np.array_equal(self.case_rows[indices], variant.case_rows, equal_nan=True)
        return self if is_subset else variant

    def select(self, cases: Cases = None, use_reference: bool = False) -> Selection:
        """Return the ids, indices and encoded rows of some cases.

        Parameters
        ----------
        cases : id, iterable of ids, mask or DataFrame, optional
            A DataFrame stands for its index. By default, all cases. Unless ids are listed, unscorable cases are
            omitted with a note.
        use_reference : bool, default False
            Whether to select from the reference rows in place of the cases.

        Returns
        -------
        Selection

        Raises
        ------
        InputError
            If an id is unknown, a listed case cannot be scored, or no case remains.

        Examples
        --------
        >>> import explainers as ex
        >>> study = ex.load_study("iris")
        >>> study.select(study.ids[[2, 0]]).indices.tolist()
        [2, 0]
        """
        ids, rows = (self.reference_ids, self.reference_rows) if use_reference else (self.ids, self.case_rows)
        selection = Selection(ids, np.arange(len(ids)), rows)
        if cases is not None and is_mask(cases, ids):
            selection = selection[get_mask_indices(cases, ids)]
        elif cases is not None:
            selection = selection[self._find_indices(cases, use_reference)]
            if not use_reference and not isinstance(cases, pd.DataFrame):
                for case, index in zip(selection.ids, selection.indices.tolist()):
                    if reason := self.errors_by_row.get(index):
                        raise InputError(f"Case {case} cannot be scored: {reason}. Choose another case.")
        return selection if use_reference else self._drop_unscorable(selection)

    def _find_indices(self, cases: Cases, use_reference: bool) -> np.ndarray:
        """Return the row indices of the ids in `cases`. Raises `InputError` for an unknown id, or if there is none."""
        ids = self.reference_ids if use_reference else self.ids
        requested_ids = get_requested_ids(cases, self.cases.columns)
        # The dashboard requests single cases, for which `get_loc` is ten times as fast.
        if len(requested_ids) == 1 and ids.is_unique and requested_ids[0] in ids:
            return np.array([ids.get_loc(requested_ids[0])])
        indices = ids.get_indexer_for(requested_ids) if requested_ids else np.array([], int)
        if requested_ids and (indices >= 0).all():
            return indices
        unknown_id = next((case for case in requested_ids if case not in ids), "(none given)")
        if not use_reference and unknown_id in self.reference_ids:
            raise InputError(
                f"There is no case {unknown_id!r}, but there is a row of the reference (the training rows) with that "
                "id. " + EXPLAIN_REFERENCE_HINT
            )
        kind = "reference row" if use_reference else "case"
        scope = " in the cohort" if self.metadata.cohort_condition and not use_reference else ""
        raise InputError(f"There is no {kind} {unknown_id!r}{scope}. Ids are {format_list(ids[:4])}, …")

    def _drop_unscorable(self, cases: Selection) -> Selection:
        """Return the scorable `cases`, with a note on any others. Raises `InputError` if none is scorable."""
        is_scorable = self.scorable_mask[cases.indices]
        if is_scorable.all():
            return cases
        first = is_scorable.argmin()
        case, reason = cases.ids[first], self.errors_by_row[cases.indices[first]]
        if not is_scorable.any():
            raise InputError(f"No case can be scored. In case {case}, {reason}.")
        return cases[is_scorable].with_note(describe_unscorable_cases(int((~is_scorable).sum()), case, reason))


def encode_table(study: Study, table: Any, table_name: str) -> tuple[np.ndarray, dict[int, str], tuple[str, ...]]:
    """Read `table` as `study` reads cases, and return its encoded rows, the errors by row index, and the notes.

    Unlike in cases, a level that `study.schema` lacks is an error. `table_name` is the subject of error messages.
    """
    cases = replace_cases(study._state, table, table_name=table_name).cases
    rows, errors_by_row = study.schema.encode(cases.table)
    return rows, errors_by_row | cases.errors_by_row, cases.notes
