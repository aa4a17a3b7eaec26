"""The input of an explanation method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from explainers.methods.feature_groups import FeatureGroups
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.parts import Parts
from explainers.methods.shap.options import DEFAULT_SHAP_OPTIONS, ShapOptions
from explainers.studies.indicators.collapsed import CollapsedStudy, collapse_study
from explainers.studies.scoring import predict_encoded
from explainers.studies.selection import Selection
from explainers.studies.study import Study

P = TypeVar("P", bound=Parts)


@dataclass(frozen=True)
class Request:
    """The rows to explain and the options of all methods. Each method ignores the options of the others.

    `selection` holds rows of the study's cases or, if `reference` is true, of its reference. `label` is the class to
    explain, or None for the default class.
    """

    study: Study
    selection: Selection
    label: object = None
    reference: bool = False
    settings: LimeSettings | None = None  # Used by LIME.
    leaves: str | None = None  # Used by forestFloor; see `explain_floor`.
    use_cache: bool = True  # False for rows that are explained only once, such as a chunk of a batch.
    shap: ShapOptions = DEFAULT_SHAP_OPTIONS
    groups: FeatureGroups | None = None  # Used by forestFloor. SHAP reads `shap.groups`.

    def outputs(self) -> np.ndarray:
        """Return each row's class index: that of `label`, else the positive one of two, else the top-scoring one."""
        if self.label is None and len(self.study.classes) > 2:
            return self.predict(self.selection.rows).argmax(axis=1)
        return np.full(len(self.selection.rows), self.study.resolve_output(self.label))

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the model's scores for the encoded `rows`, with shape (row_count, output_count)."""
        return predict_encoded(self.study, rows) if self.use_cache else self.study.model.predict(rows)

    def collapse(self) -> "Request":
        """Return the same request in terms of the study's independent features. See `collapse_study`."""
        study = collapse_study(self.study, self.selection.rows)
        if study is self.study:
            return self
        assert isinstance(study, CollapsedStudy)
        rows = study.source_map.collapse_rows(self.selection.rows)
        return replace(self, study=study, selection=replace(self.selection, rows=rows))

    def compute_by_output(self, score_total: float, compute: Callable[[Selection, int], P]) -> tuple[np.ndarray, P]:
        """Return `outputs()`, and the merged results of `compute(selection, output)` for the rows of each class index.

        For a binary classifier, class 0 is derived from class 1, so that their weights are exact opposites. The two
        scores sum to `score_total`.
        """

        def compute_output(selection: Selection, output: int) -> P:
            if len(self.study.classes) == 2 and output == 0:
                return compute(selection, 1).to_opposite_class(score_total)
            return compute(selection, output)

        outputs = self.outputs()
        unique_outputs = np.unique(outputs).tolist()
        if len(unique_outputs) == 1:
            return outputs, compute_output(self.selection, unique_outputs[0])
        row_groups = [np.flatnonzero(outputs == output) for output in unique_outputs]
        chunks = [compute_output(self.selection[group], output) for group, output in zip(row_groups, unique_outputs)]
        return outputs, type(chunks[0]).concatenate(chunks)[np.argsort(np.concatenate(row_groups))]

    def get_cached_parts(self, parts_type: type[P], *key: object, compute: Callable[[], P]) -> P:
        """Return `compute()`, through `Study.cached` under `key` if `use_cache` is true."""
        if not self.use_cache:
            return compute()
        return parts_type(**self.study.cached(*key, compute=lambda: vars(compute())))


def get_displayed_output(study: Study, scores: np.ndarray, label: object = None) -> int:
    """Return the class index to display for one case with these `scores`, by the rule of `Request.outputs`."""
    if label is None and len(study.classes) > 2:
        return int(np.nan_to_num(scores).argmax())
    return study.resolve_output(label)
