"""Recover the integer codes that R assigned to a column's levels, where the model file does not store them.

A coding is an array with R's code for each level of a feature. Candidates are tested against the trees' thresholds,
their leaves and the stored out-of-bag predictions.
"""

import math
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, permutations, product

import numpy as np

from explainers.core.errors import InputError, format_list
from explainers.core.formatting import to_text
from explainers.core.schema import Feature
from explainers.models.encoding import LEVELS_HINT, make_code_table
from explainers.models.forest import Forest
from explainers.models.trees.traversal import iterate_leaf_indices

MAX_CODING_COUNT = 720
MAX_PERMUTED_LEVEL_COUNT = 5
MAX_UNUSED_LEVEL_COUNT = 3  # The levels of an ordered factor that no reference row has.
SEARCH_STAGES = ("default order", "any order", "unused levels")  # A stage runs only if the previous one finds nothing.
PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"  # In ICU's collation order.


def _fold_case_and_accents(text: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char))


def _make_icu_sort_key(text: str) -> object:
    """Return a key that approximates ICU's collation: punctuation first, and case only as a tie-breaker."""
    folded = _fold_case_and_accents(text)
    ranks = [PUNCTUATION.index(char) if char in PUNCTUATION else len(PUNCTUATION) + ord(char) for char in folded]
    return ranks, text.swapcase()


def _make_glibc_sort_key(text: str) -> object:
    """Return a key that approximates glibc's collation: letters and digits only, and the rest as a tie-breaker."""
    return "".join(filter(str.isalnum, _fold_case_and_accents(text))), text.swapcase()


# R sorts text by its locale, which the file does not record.
COLLATIONS: tuple[Callable, ...] = (str, _make_icu_sort_key, _make_glibc_sort_key)


@dataclass(frozen=True, eq=False)
class UnstoredFactor:
    """A categorical `feature` whose codes are unknown, with the sorted `thresholds` of all splits on its column."""

    feature: Feature
    thresholds: np.ndarray
    is_ordered_factor: bool = False
    may_be_factor: bool = False  # Unlike text, which R sorts, a factor can have its levels in any order.
    are_midpoints: bool = True

    @property
    def _level_count(self) -> int:
        return len(self.feature.levels or ())

    def _list_default_orders(self) -> list[tuple[int, ...]]:
        """Return each level's rank, for every order that R could choose by default."""
        if self.feature.is_ordered or (self.is_ordered_factor and not self.feature.is_text):
            return [tuple(range(self._level_count))]
        names = [to_text(level) for level in self.feature.levels or ()]
        orders = [sorted(names, key=collation) for collation in COLLATIONS]
        with suppress(ValueError):  # factor() sorts numbers by value.
            orders.append(sorted(names, key=float))
        return list(dict.fromkeys(tuple(order.index(name) for name in names) for order in orders))

    def list_candidate_codings(self, stage: str) -> list[np.ndarray]:
        """Return the codings to test in `stage`, one of `SEARCH_STAGES`; only the first for each `get_routing_key`."""
        orders: Iterable[tuple[int, ...]] = self._list_default_orders()
        count = self._level_count
        is_exhaustive = stage != "default order" or (self.may_be_factor and count <= MAX_PERMUTED_LEVEL_COUNT)
        if is_exhaustive and not self.feature.is_ordered and math.factorial(count) <= MAX_CODING_COUNT:
            orders = list(permutations(range(count)))
        elif self.may_be_factor and not self.feature.is_ordered:
            orders = [*orders, *self._list_control_orders()]
        allows_unused = stage == "unused levels" and self.is_ordered_factor and count <= 20
        max_code = count + MAX_UNUSED_LEVEL_COUNT if allows_unused else count
        code_sets = [np.array(codes, float) for codes in combinations(range(1, max_code + 1), count)]
        codings = [
            codes[list(order)] for codes in code_sets if self._is_consistent_with_thresholds(codes) for order in orders
        ]
        return list({self.get_routing_key(codes): codes for codes in reversed(codings)}.values())[::-1]

    def _list_control_orders(self) -> list[tuple[int, ...]]:
        """Return the default order reversed and rotated. The default is confirmed only if these do not fit too."""
        ranks = np.array(self._list_default_orders()[-1])
        return [tuple((self._level_count - 1 - ranks).tolist()), tuple(((ranks + 1) % self._level_count).tolist())]

    def _is_consistent_with_thresholds(self, codes: np.ndarray) -> bool:
        """Return whether every threshold is the midpoint of two `codes` or, if it is random, within their range."""
        if not self.are_midpoints:
            return bool(((self.thresholds >= codes.min()) & (self.thresholds <= codes.max())).all())
        return bool(np.isin(self.thresholds, (codes[:, None] + codes) / 2).all())

    def get_declared_coding(self) -> np.ndarray | None:
        """Return the coding for the user's level order; None if there is no such order or the thresholds exclude it."""
        codes = np.arange(1.0, self._level_count + 1)
        return codes if self.feature.is_ordered and self._is_consistent_with_thresholds(codes) else None

    def get_routing_key(self, codes: np.ndarray) -> tuple[int, ...]:
        """Return a key that is equal for codings that send every level down the same branches."""
        return tuple(np.searchsorted(self.thresholds, codes).tolist())


Codings = tuple[np.ndarray, ...]  # For each column, the code of each level.


def encode_stored_levels(feature: Feature, stored_levels: list[str]) -> np.ndarray:
    """Return the index in `stored_levels` of each level of `feature`. Raises `InputError` if one is absent."""
    codes = make_code_table(feature, stored_levels)
    if unseen := [repr(level) for level, code in zip(feature.levels or (), codes) if np.isnan(code)]:
        raise InputError(
            f"The model never saw {format_list(unseen)} in {feature.name!r}. It knows {format_list(stored_levels)}."
        )
    return codes.astype(int)


def resolve_codes(
    factors: list[UnstoredFactor],
    forest: Forest,
    encode_reference: Callable[[Codings], np.ndarray],
    reproduces_predictions: Callable[[np.ndarray], bool],
    error_prefix: str,
) -> Codings:
    """Return the only codings of `factors` that fit the reference or, failing that, those that the user declared.

    `reproduces_predictions` tests encoded rows against the stored out-of-bag predictions. `error_prefix` starts the
    `InputError` that asks for the levels, and is followed by the names of the columns.
    """
    if not factors:
        return ()
    for stage in SEARCH_STAGES:
        choices = [factor.list_candidate_codings(stage) for factor in factors]
        candidates = product(*choices) if math.prod(map(len, choices)) <= MAX_CODING_COUNT else ()
        plausible = [codings for codings in candidates if fills_all_leaves(forest, encode_reference(codings))]
        confirmed = [codings for codings in plausible if reproduces_predictions(encode_reference(codings))] or plausible
        if len(confirmed) == 1:
            return confirmed[0]
        if confirmed:
            break
    declared_codes = [factor.get_declared_coding() for factor in factors]
    if unresolved := [repr(factor.feature.name) for factor, codes in zip(factors, declared_codes) if codes is None]:
        raise InputError(
            f"{error_prefix} {format_list(unresolved)}, and neither the reference nor a list of levels matches the "
            "trees' thresholds in only one way. Give the training table as the reference. Or: " + LEVELS_HINT
        )
    return tuple(codes for codes in declared_codes if codes is not None)


def count_leaves(forest: Forest) -> np.ndarray:
    """Return the number of leaves in each tree."""
    return np.add.reduceat(forest.is_leaf.astype(int), forest.roots[:-1])


def fills_all_leaves(forest: Forest, columns: np.ndarray) -> bool:
    """Return whether the encoded rows `columns` reach every leaf, as the correctly coded training table must."""
    leaves_by_tree = iterate_leaf_indices(forest, columns)
    return all(len(np.unique(leaves)) == count for leaves, count in zip(leaves_by_tree, count_leaves(forest)))
