"""Beam search for the short conjunctive rule whose rows have the most significantly elevated error."""

from dataclasses import dataclass, replace

import numpy as np

from explainers.core.formatting import to_text
from explainers.core.schema import Feature
from explainers.runtime.progress import report
from explainers.studies.query.parser import quote_if_needed

MAX_CONDITION_COUNT = 3
BEAM_WIDTH = 6
MAX_BIN_COUNT = 64
# A longer rule replaces the best one only if its t statistic is higher both by this factor and by this increment,
# because some extra condition always raises the statistic a little.
MIN_GAIN_FACTOR = 1.1
MIN_GAIN_INCREMENT = 1.5


@dataclass(frozen=True)
class RuleCondition:
    """A test on one column: `operator` is "<=", ">", "=", "!=" or "missing", and `code` is a bin or level index."""

    column_index: int
    operator: str
    code: int = 0


Rule = tuple[RuleCondition, ...]


@dataclass(frozen=True, eq=False)
class BinnedFeature:
    """A feature's values as integer `codes` in `range(bin_count)`; the code `bin_count` denotes a missing value.

    For an ordered feature, `threshold_texts[k]` is the inclusive upper edge of bin k. For a category it is empty.
    """

    feature: Feature
    codes: np.ndarray
    bin_count: int
    threshold_texts: list[str]

    @classmethod
    def from_values(cls, feature: Feature, values: np.ndarray) -> "BinnedFeature":
        """Bin the encoded `values` of `feature`: by level for a category, and at quantiles otherwise."""
        is_missing = np.isnan(values)
        if feature.levels is not None and feature.has_dates and not is_missing.all():
            return cls._from_date_levels(feature, values)
        if feature.levels is not None or is_missing.all():
            level_count = len(feature.levels or ())
            return cls(feature, np.where(is_missing, level_count, values).astype(int), level_count, [])
        edges = np.unique(np.quantile(values[~is_missing], np.arange(1, MAX_BIN_COUNT) / MAX_BIN_COUNT, method="lower"))
        if not (feature.is_integer or feature.date_encoder):  # Round the edges to the values that a rule prints.
            edges = np.unique([float(feature.format_full_value(edge)) for edge in edges])
        format_edge = to_text if feature.is_integer and not feature.date_encoder else feature.format_full_value
        texts = [format_edge(edge) for edge in edges]
        return cls(feature, np.where(is_missing, len(edges) + 1, np.searchsorted(edges, values)), len(edges) + 1, texts)

    @classmethod
    def _from_date_levels(cls, feature: Feature, values: np.ndarray) -> "BinnedFeature":
        """Bin a category of dates by chronological rank, since its level codes need not be in date order."""
        date_order = np.argsort(np.array(feature.levels, object))
        ranks = np.append(np.argsort(date_order), np.nan)[np.nan_to_num(values, nan=-1).astype(int)]
        binned_ranks = cls.from_values(Feature(feature.name, is_integer=True), ranks)
        texts = [feature.format_full_value(date_order[int(rank)]) for rank in binned_ranks.threshold_texts]
        return replace(binned_ranks, feature=feature, threshold_texts=texts)

    def sum_by_condition(self, row_indices: np.ndarray, weights: np.ndarray | None) -> dict[str, np.ndarray]:
        """Return, by operator and code, the sum of `weights` over the `row_indices` that satisfy that condition.

        `weights` is aligned with `row_indices`. If it is None, the rows are counted.
        """
        by_code = np.bincount(self.codes[row_indices], weights, self.bin_count + 1)
        non_missing = by_code[:-1]
        if not self.threshold_texts:
            return {"=": non_missing, "!=": non_missing.sum() - non_missing, "missing": by_code[-1:]}
        cumulative = np.cumsum(non_missing)[:-1]
        return {"<=": cumulative, ">": non_missing.sum() - cumulative, "missing": by_code[-1:]}

    def evaluate_condition(self, condition: RuleCondition) -> np.ndarray:
        """Return the mask of the rows that satisfy `condition`. A missing value satisfies only "missing"."""
        has_value = self.codes < self.bin_count
        if condition.operator == "missing":
            return ~has_value
        compare = {"<=": np.less_equal, ">": np.greater, "=": np.equal, "!=": np.not_equal}[condition.operator]
        return compare(self.codes, condition.code) & has_value

    def format_condition(self, condition: RuleCondition) -> str:
        """Return `condition` in the syntax of `Study.where`."""
        name = quote_if_needed(self.feature.name)
        if condition.operator == "missing":
            return f"{name} is missing"
        texts = self.threshold_texts
        value = texts[condition.code] if texts else self.feature.format_full_value(condition.code)
        return f"{name} {condition.operator} {quote_if_needed(value)}"


@dataclass(frozen=True, eq=False)
class RuleSearch:
    """A search among the rows in `candidate_mask`. A rule must match and must exclude `min_row_count` of them."""

    columns: list[BinnedFeature]
    errors: np.ndarray
    candidate_mask: np.ndarray
    min_row_count: int

    def evaluate_rule(self, rule: Rule) -> np.ndarray:
        """Return the mask of the candidate rows that satisfy every condition of `rule`."""
        masks = [self.columns[term.column_index].evaluate_condition(term) for term in rule]
        return np.all([self.candidate_mask, *masks], axis=0)

    def format_rule(self, rule: Rule) -> str:
        """Return `rule` in the syntax of `Study.where`, in column order and with lower bounds first."""
        terms = sorted(rule, key=lambda term: (term.column_index, term.operator != ">"))
        return " and ".join(self.columns[term.column_index].format_condition(term) for term in terms)

    def find_best_rule(self) -> Rule:
        """Return the best rule by t statistic that the beam search finds, or () if none has an above-average error.

        A longer rule must exceed a shorter one by both `MIN_GAIN_FACTOR` and `MIN_GAIN_INCREMENT`.
        """
        best_rule: Rule = ()
        best_score = 0.0
        beam: list[Rule] = [()]
        for _ in range(MAX_CONDITION_COUNT):
            scores = {
                frozenset(extended): (score, extended) for rule in beam for score, extended in self._extend_rule(rule)
            }
            beam = [rule for _, rule in sorted(scores.values(), key=lambda entry: -entry[0])[:BEAM_WIDTH]]
            if beam:
                score, rule = max((self._refine_rule(rule) for rule in beam[:2]), key=lambda entry: entry[0])
                if not best_rule or score > max(MIN_GAIN_FACTOR * best_score, best_score + MIN_GAIN_INCREMENT):
                    best_rule = rule
                    best_score = score
        return best_rule

    def _refine_rule(self, rule: Rule) -> tuple[float, Rule]:
        """Re-optimise each condition of `rule` in turn, given the others. Return the t statistic and the new rule."""
        score = 0.0
        for _ in rule:
            score, rule = max(self._extend_rule(rule[1:]), key=lambda entry: entry[0])
        return score, rule

    def _extend_rule(self, rule: Rule) -> list[tuple[float, Rule]]:
        """Return, per column and operator, the best extension of `rule` by one condition, as (t statistic, rule).

        For a rule that matches n of the N candidate rows, the statistic is the sum of their standardised errors times
        √(N / (n (N − n))). Extensions whose statistic is not positive are omitted.
        """
        report("Looking for weak spots")
        row_indices = np.flatnonzero(self.evaluate_rule(rule))
        candidate_errors = self.errors[self.candidate_mask]
        total = len(candidate_errors)
        z_scores = (self.errors[row_indices] - candidate_errors.mean()) / candidate_errors.std()
        extensions = []
        for j, column in enumerate(self.columns):
            counts = column.sum_by_condition(row_indices, None)
            for operator, sums in column.sum_by_condition(row_indices, z_scores).items():
                count = counts[operator]
                is_allowed = (count >= self.min_row_count) & (total - count >= self.min_row_count)
                scores = np.where(is_allowed, sums * np.sqrt(total / np.maximum(count * (total - count), 1)), 0)
                if scores.max(initial=0) > 0:
                    extensions.append((float(scores.max()), (*rule, RuleCondition(j, operator, int(scores.argmax())))))
        return extensions
