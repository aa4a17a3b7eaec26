"""Partition the rows of an explanation into layers, each of which is plotted as one trace with its own marker."""

from dataclasses import dataclass, replace

import numpy as np

from explainers.core.schema import Feature
from explainers.methods.results import Explanation
from explainers.methods.summaries.many_cases import clip_outliers, get_row_classes, group_rows_by_level
from explainers.studies.study import Study
from limewood.figures.common import theme
from limewood.figures.common.theme import REFERENCE_COLOUR, TEXT_COLOUR, Spec

MAX_LEVEL_COUNT = 9  # Less frequent levels share one layer.
MISSING_STYLE = {"color": REFERENCE_COLOUR, "symbol": "x"}


@dataclass(frozen=True, eq=False)
class ColourLayer:
    """The rows `row_indices` of `result`, plotted with the marker `style`.

    A discrete layer appears in the legend as `name`. A continuous layer has one of `colour_values` per row, and `name`
    is the title of the colour bar. `date_feature` is set if those values are encoded dates.
    """

    result: Explanation
    row_indices: np.ndarray
    name: str
    style: Spec
    colour_values: np.ndarray | None = None
    date_feature: Feature | None = None

    @property
    def marker(self) -> Spec:
        if self.colour_values is None:
            return self.style
        return self.style | {"color": self.colour_values, "coloraxis": "coloraxis"}

    @property
    def is_in_legend(self) -> bool:
        return bool(self.name) and self.colour_values is None

    def filter_rows(self, keep_mask: np.ndarray) -> "ColourLayer":
        """Return this layer restricted to `keep_mask`, which has one entry per row of `result`."""
        layer_mask = keep_mask[self.row_indices]
        colour_values = None if self.colour_values is None else self.colour_values[layer_mask]
        return replace(self, row_indices=self.row_indices[layer_mask], colour_values=colour_values)


def make_colour_layers(result: Explanation, colour_by: str | None) -> list[ColourLayer]:
    """Return the layers of `result`, where `colour_by` is a feature name, "class", "score", or None for one colour."""
    study = result.study
    if colour_by is None:
        style = {"color": REFERENCE_COLOUR if result.reference else TEXT_COLOUR}
        return [ColourLayer(result, np.arange(len(result)), "", style)]
    if colour_by in study.features:
        feature = study.schema[colour_by]
        values = result.selection.rows[:, study.schema.get_index(colour_by)]
        if feature.levels is None:
            return _make_continuous_layers(result, values, feature.title, feature if feature.date_encoder else None)
        return _make_level_layers(result, values, feature)
    if colour_by == "class" and study.classes:
        return _make_level_layers(result, get_row_classes(result), None)
    return _make_continuous_layers(result, result.parts.score, "score")


def make_layer_colour_axis(layers: list[ColourLayer]) -> Spec:
    """Return the colour axis for the continuous ones of `layers`. Dates get a tick at each end."""
    titles = [layer.name for layer in layers if layer.colour_values is not None]
    colour_axis = theme.make_colour_axis(titles[0] if titles else "")
    for layer in layers[:1]:
        if layer.date_feature and layer.colour_values is not None and len(layer.colour_values):
            bounds = [layer.colour_values.min(), layer.colour_values.max()]
            tick_texts = [layer.date_feature.format_value(bound) for bound in bounds]
            colour_axis["colorbar"] |= {"tickvals": bounds, "ticktext": tick_texts}
    return colour_axis


def _make_level_layers(result: Explanation, codes: np.ndarray, feature: Feature | None) -> list[ColourLayer]:
    """Return a layer per frequent value in `codes`: the levels of `feature`, or class indices if that is None."""
    layers = []
    for index, group in enumerate(group_rows_by_level(codes, MAX_LEVEL_COUNT)):
        name = _format_level_name(result.study, feature, group.level)
        layers.append(ColourLayer(result, group.row_indices, name, theme.get_group_style(index)))
    return layers


def _format_level_name(study: Study, feature: Feature | None, level: float | None) -> str:
    """Return the legend name of the code `level` of `feature`, or of a class index if `feature` is None.

    A `level` of None stands for all infrequent levels.
    """
    if level is None:
        return "others"
    if feature is not None:
        return feature.format_value(level)
    return "not known" if np.isnan(level) else study.get_class_title(int(level))


def _make_continuous_layers(
    result: Explanation, values: np.ndarray, title: str, date_feature: Feature | None = None
) -> list[ColourLayer]:
    """Return a layer coloured by `values`, with outliers clipped, and a second layer for any missing values."""
    is_missing = np.isnan(values)
    colour_values = clip_outliers(values[~is_missing])
    layers = [ColourLayer(result, np.flatnonzero(~is_missing), title, {}, colour_values, date_feature)]
    if is_missing.any():
        layers.append(ColourLayer(result, np.flatnonzero(is_missing), "missing", MISSING_STYLE))
    return layers
