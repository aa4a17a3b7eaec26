"""A study in terms of its independent features, for the methods that perturb rows. See `FeatureMap`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from explainers.core.cached_property import locked_cached_property
from explainers.core.hashing import compute_sha256
from explainers.core.schema import Schema
from explainers.models.protocol import Capabilities, Model
from explainers.models.transforms import Composition
from explainers.studies.indicators.feature_map import FeatureMap
from explainers.studies.state import StudyState, set_read_only
from explainers.studies.study import Study


@dataclass(frozen=True, eq=False)
class _CollapsedModel(Capabilities):
    """An adapter that presents `model` as a black box whose input is collapsed rows."""

    model: Model
    feature_map: FeatureMap

    digest = None
    fingerprint = None
    trees = None
    linear = None
    native_shap = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.classes

    @property
    def unit(self) -> str:
        return self.model.unit

    @property
    def description(self) -> str:
        return self.model.description

    @property
    def native_classifier(self) -> Callable[[np.ndarray], np.ndarray] | None:
        return self.model.native_classifier and Composition(self.feature_map.expand_rows, self.model.native_classifier)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.model.predict(self.feature_map.expand_rows(rows))

    def supports_missing(self, feature_index: int) -> bool:
        if group := self.feature_map.group_by_feature.get(feature_index):
            return group.has_missing
        return self.model.supports_missing(int(self.feature_map.column_index_by_feature[feature_index]))

    def relabel_classes(self, classes: tuple[str, ...], order: list[int]) -> "_CollapsedModel":
        return replace(self, model=self.model.relabel_classes(classes, order))


def _collapse_model(model: Model, feature_map: FeatureMap) -> Model:
    """Adapt `model` to collapsed rows. A tree model stays one, so that LIME can still compute exact effects."""
    black_box = _CollapsedModel(model, feature_map)
    trees = model.trees
    if trees is None:
        return black_box
    non_nullable = [index for index in range(len(feature_map.features)) if not black_box.supports_missing(index)]
    owner = feature_map.feature_index_by_column[trees.owner]
    return trees.prepend_transform(feature_map.expand_rows, owner, non_nullable)


class CollapsedStudy(Study):
    """A view of the `source` study in which the schema, the rows and the model use the features of `source_map`."""

    source: Study
    source_map: FeatureMap

    def __init__(self, source: Study, source_map: FeatureMap) -> None:
        self._initialize(source._state)
        object.__setattr__(self, "source", source)
        object.__setattr__(self, "source_map", source_map)

    def _with_state(self, state: StudyState) -> Study:
        return CollapsedStudy(self.source._with_state(state), self.source_map)

    def _collapse_rows(self, rows: np.ndarray) -> np.ndarray:
        collapsed = self.source_map.collapse_rows(rows)
        set_read_only(collapsed)
        return collapsed

    @locked_cached_property
    def schema(self) -> Schema:
        return self.source_map.features

    @locked_cached_property
    def feature_map(self) -> FeatureMap:
        return FeatureMap(self.schema)

    @locked_cached_property
    def model(self) -> Model:
        return _collapse_model(self.source.model, self.source_map)

    @locked_cached_property
    def case_rows(self) -> np.ndarray:
        return self._collapse_rows(self.source.case_rows)

    @locked_cached_property
    def reference_rows(self) -> np.ndarray:
        return self._collapse_rows(self.source.reference_rows)

    @locked_cached_property
    def digest(self) -> str:
        return compute_sha256(self.source.digest, self.schema)

    def with_cases(self, *arguments: Any, **options: Any) -> Study:
        """Delegate to the source study, because new cases have the table's columns."""
        return self.source.with_cases(*arguments, **options)


def collapse_study(study: Study, extra_rows: np.ndarray | None = None) -> Study:
    """Return `study` in terms of its independent features; `study` itself if all its columns are independent.

    `extra_rows` are table rows that must be collapsible too. A Dask worker's study does not contain its cases.
    """
    if not study.feature_map.groups:
        return study
    feature_map = study.feature_map if extra_rows is None else study.feature_map.register_patterns(extra_rows)
    if feature_map is not study.feature_map:
        return CollapsedStudy(study, feature_map)
    return study.derived.setdefault("collapsed", CollapsedStudy(study, feature_map))


def expand_study(study: Study) -> Study:
    """Return the study in terms of the table's columns: the inverse of `collapse_study`."""
    return study.source if isinstance(study, CollapsedStudy) else study
