"""Map the labels in a user's table to the model's classes, by name or by agreement with the scores."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from explainers.core import options
from explainers.core.errors import InputError, find_name_index, format_list
from explainers.core.formatting import join_with_and, normalize_level, to_text
from explainers.core.stats import sample_indices

NEGATIVE_LABELS = frozenset({"false", "no", "0", "n", "f", "non-match", "nonmatch", "non match", "different"})
POSITIVE_LABELS = frozenset({"true", "yes", "1", "y", "t", "match", "same"})
NON_MATCH_LABELS = NEGATIVE_LABELS | {"knm", "known non-match", "different source", "different-source"}
NON_MATCH_LABELS |= {"no match", "non_match", "mismatch"}
MATCH_LABELS = POSITIVE_LABELS | {"km", "known match", "same source", "same-source"}
MAX_ROWS_PER_LABEL = 500
SET_CLASSES_HINT = "Set " + options.CLASSES + " to the labels, in the order of the model's codes."
Scorer = Callable[[np.ndarray], np.ndarray]  # Maps row indices to the scores of the scorable ones.


def _normalize_label(label: object) -> str:
    """Return a comparison key for `label`, under which False equals 0 and True equals 1."""
    key = normalize_level(label)
    return {"false": "0", "true": "1"}.get(key, key)


def are_integer_codes(classes: Sequence[str]) -> bool:
    """Return whether every name in `classes` is an integer, True or False."""
    return all(_normalize_label(name).lstrip("-").isdecimal() for name in classes)


@dataclass(frozen=True)
class ClassLabels:
    """The names of a model's outputs.

    `names` has the study's label for each output, and `model_labels` the model's label or integer code. `titles` maps
    labels to display text, such as "TRUE" to "match".
    """

    names: tuple[str, ...]
    model_labels: tuple[str, ...]
    titles: Mapping[str, str]

    def get_title(self, output: int) -> str:
        """Return the display text of the class at index `output`; its label if it has no title."""
        name = self.names[output]
        titles_by_key = {normalize_level(label): title for label, title in self.titles.items()}
        title = self.titles.get(name) or titles_by_key.get(normalize_level(name))
        return title or self.titles.get(self.model_labels[output], name)

    def find_index(self, label: object) -> int:
        """Return the index of the class whose label, title or model label is `label`, or raise `InputError`."""
        text = to_text(label)
        for aliases in self._list_aliases():
            if text in aliases:
                return aliases.index(text)
        return find_name_index(text, self.names, "class")

    def _list_aliases(self) -> list[tuple[str, ...]]:
        """Return the labels, the titles and the model labels, each in output order."""
        return [self.names, tuple(map(self.get_title, range(len(self.names)))), self.model_labels]

    def swap(self) -> "ClassLabels":
        """Return the two classes in reverse order."""
        return replace(self, names=self.names[::-1], model_labels=self.model_labels[::-1])

    @property
    def match_index(self) -> int | None:
        """The index of the class that means "match" or "yes", if there are two and their names are such a pair."""
        for first, second in reversed(self._list_aliases()[:2]) if len(self.names) == 2 else ():
            if normalize_level(first) in NON_MATCH_LABELS and normalize_level(second) in MATCH_LABELS:
                return 1
            if normalize_level(first) in MATCH_LABELS and normalize_level(second) in NON_MATCH_LABELS:
                return 0
        return None

    def match_by_name(self, labels: Sequence[str]) -> dict[str, int] | None:
        """Return the class index of each of the `labels` that names a class, or None if names do not decide.

        If the classes are only integer codes, a partial match must cover every class: the label 1 of the labels 1 and 2
        need not be the code 1 of the codes 0 and 1.
        """
        aliases = self._list_aliases()
        has_titles = not are_integer_codes(aliases[1])
        lookups = [{_normalize_label(name): index for index, name in enumerate(names)} for names in aliases]
        if (match := self.match_index) is not None and has_titles:
            lookups.append(dict.fromkeys(NEGATIVE_LABELS, 1 - match) | dict.fromkeys(POSITIVE_LABELS, match))
        candidates = [
            {label: lookup[_normalize_label(label)] for label in labels if _normalize_label(label) in lookup}
            for lookup in lookups
        ]
        candidates[0] |= {label: self.names.index(label) for label in labels if label in self.names}
        best = max(candidates, key=len)
        has_every_class = len(set(best.values())) == len(self.names)
        return best if len(best) == len(labels) or has_every_class or (best and has_titles) else None


def to_labels(user_labels: Sequence[object] | None) -> tuple[str, ...]:
    """Return `user_labels` as text. A string is one label, and None gives no labels."""
    if user_labels is None:
        return ()
    return tuple(to_text(label) for label in ([user_labels] if isinstance(user_labels, str) else user_labels))


def validate_class_labels(model_labels: tuple[str, ...], user_labels: Sequence[object]) -> tuple[str, ...]:
    """Return the study's class names: `user_labels` as text, or `model_labels` if both are the same non-integer names.

    Raises `InputError` unless there is one distinct user label per model label.
    """
    names = to_labels(user_labels)
    if not model_labels:
        raise InputError("A regression has no classes. Leave " + options.CLASSES + " unset.")
    if len(set(names)) != len(names) or len(names) != len(model_labels):
        problem = f"The model has the classes {format_list(model_labels)}."
        raise InputError(f"{problem} Set " + options.CLASSES + f" to one label for each, not {format_list(names)}.")
    has_same_names = set(map(_normalize_label, names)) == set(map(_normalize_label, model_labels))
    # A model that names its classes keeps its order, even if the user lists the same names in another one.
    return model_labels if has_same_names and not are_integer_codes(model_labels) else names


@dataclass(frozen=True)
class LabelMapping:
    """The class index of each label in a table, with notes on how it was determined."""

    class_index_by_label: dict[str, int]
    notes: tuple[str, ...] = ()

    def get_class_names(self, classes: ClassLabels) -> tuple[str, ...]:
        """Return the table's labels in output order if they map one-to-one to integer codes; else `classes.names`."""
        is_one_to_one = sorted(self.class_index_by_label.values()) == list(range(len(classes.names)))
        if not are_integer_codes(classes.names) or not is_one_to_one:
            return classes.names
        return tuple(sorted(self.class_index_by_label, key=self.class_index_by_label.__getitem__))


def match_labels(labels: pd.Series, classes: ClassLabels, predict_scores: Scorer | None) -> LabelMapping:
    """Map `labels` to `classes` by name or, if the classes are integer codes, by agreement with the scores.

    If `predict_scores` is None, only names are used. Raises `InputError` if the mapping cannot be determined.
    """
    label_codes, unique_labels = pd.factorize(labels)
    texts = [to_text(label) for label in unique_labels]
    mapping = classes.match_by_name(texts)
    class_list = format_list(classes.names, 4)
    if mapping is not None:
        unknown = [repr(text) for text in texts if text not in mapping]
        note = f"Labels that are none of the classes ({class_list}) count as unknown: {format_list(unknown, 4)}."
        return LabelMapping(mapping, (note,) if unknown else ())
    problem = f"The labels ({format_list(texts, 4)}) are not the model's classes ({class_list})"
    group_by_label, label_groups = pd.factorize(np.array([_normalize_label(text) for text in texts]))
    if predict_scores is None or not are_integer_codes(classes.names) or len(label_groups) != len(classes.names):
        raise InputError(f"{problem}. Check the column of labels. " + SET_CLASSES_HINT)
    groups = np.where(label_codes < 0, -1, group_by_label[label_codes])
    outputs = _match_by_scores(groups, len(label_groups), predict_scores)
    if outputs is None:
        raise InputError(f"{problem}, and its scores do not show which is which. " + SET_CLASSES_HINT)
    mapping = {text: outputs[group] for text, group in zip(texts, group_by_label)}
    first_label = {output: text for text, output in reversed(mapping.items())}
    pairs = join_with_and([f"{classes.names[output]} as “{first_label[output]}”" for output in sorted(first_label)])
    return LabelMapping(mapping, (f"Read the model's class {pairs}, because its scores agree with those labels.",))


def _match_by_scores(groups: np.ndarray, group_count: int, predict_scores: Scorer) -> list[int] | None:
    """Return, for each label group, the output under which its rows have the highest mean rank.

    `groups` has each row's group index, or -1. Returns None unless the scores separate every pair of groups
    significantly.
    """
    scores = []
    for group in range(group_count):
        rows = np.flatnonzero(groups == group)
        scores.append(predict_scores(rows[sample_indices(len(rows), MAX_ROWS_PER_LABEL)]))
    if not all(map(len, scores)):
        return None
    ranks = pd.DataFrame(np.vstack(scores)).rank()
    mean_ranks = ranks.groupby(np.repeat(np.arange(group_count), list(map(len, scores)))).mean()
    outputs = mean_ranks.to_numpy().argmax(axis=1).tolist()
    for first, second in combinations(range(group_count), 2):
        margins = [scores[group][:, outputs[first]] - scores[group][:, outputs[second]] for group in (first, second)]
        if not _is_significantly_greater(*margins):
            return None
    return outputs


def _is_significantly_greater(high: np.ndarray, low: np.ndarray) -> bool:
    """Return whether the sample `high` exceeds the sample `low`, by a one-sided Mann-Whitney U test.

    A nearly complete separation needs a lower z-score.
    """
    auc = (np.sign(high[:, None] - low).mean() + 1) / 2
    z_score = (auc - 0.5) / np.sqrt((len(high) + len(low) + 1) / (12 * len(high) * len(low)))
    return bool((auc >= 0.6 and z_score >= 3) or (auc >= 0.95 and z_score >= 2))


def encode_labels(labels: pd.Series, mapping: LabelMapping | None) -> np.ndarray:
    """Return each row's class index as a float or, if `mapping` is None, its numeric value; NaN if unknown."""
    if mapping is None:
        numbers = np.array(pd.to_numeric(labels.astype(object), errors="coerce"), float)
        return np.where(np.isfinite(numbers), numbers, np.nan)
    label_codes, unique_labels = pd.factorize(labels)
    class_indices = [mapping.class_index_by_label.get(to_text(label), np.nan) for label in unique_labels]
    return np.array([*class_indices, np.nan])[label_codes]
