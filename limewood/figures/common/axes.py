"""An axis for the values of one feature: numeric, categorical or dates, with a position for missing values."""

import math
from collections.abc import Container
from enum import Enum, auto
from functools import cached_property

import numpy as np

from explainers.core.schema import Feature
from explainers.studies.distributions import MAX_RANKED_LEVEL_COUNT, get_value_range, rank_levels_by_count
from limewood.figures.common import text, theme
from limewood.figures.common.theme import MUTED_COLOUR, Spec

JITTER = 0.25  # The maximum offset of a marker from its level, in axis units.
LEVEL_MARGIN = 0.6  # Axis units beyond the first and the last level.
MISSING_OFFSET_FRACTION = 0.3  # Missing values are plotted this fraction of the range below the minimum.
NUMBER_TICK_SPACING = 55  # Pixels.
MIN_LONG_NUMBER = 10_000  # Numbers of this magnitude get twice the tick spacing.
DATE_TICK_SPACING = 80  # Pixels.
MAX_DATE_TICK_COUNT = 5
ISO_DATE_LENGTH = len("2024-03-31")
TITLE_WIDTH_FACTOR = 1.12  # The title can be wider than the axis, because it may extend into the gutters.
LABEL_FONT_SIZE = 10
LABEL_GAP = 6  # Pixels between horizontal labels.
LABEL_HEIGHT = 12  # Pixels.
MIN_LABEL_LENGTH = 7  # Horizontal labels are truncated to at least this many characters before any is dropped.
MAX_LABEL_LENGTH = 13


class LabelLayout(Enum):
    """How a categorical axis arranges level labels that do not all fit side by side."""

    HORIZONTAL = auto()  # Keep them horizontal, and drop those that overlap.
    ROTATED = auto()  # Rotate them by 90 degrees.
    STACKED = auto()  # For a y axis, where the labels are above one another.


class ValueAxis:
    """Maps the encoded `values` of `feature` to coordinates, on an axis that is `length` pixels long.

    A number or date is its own coordinate, and a level's coordinate is its code. Missing values are plotted at
    `missing_coordinate`, below the minimum.
    """

    def __init__(
        self, feature: Feature, values: np.ndarray, length: float, label_layout: LabelLayout = LabelLayout.ROTATED
    ) -> None:
        self.feature = feature
        self.values = values
        self.length = length
        self.label_layout = label_layout
        self.is_category = feature.levels is not None
        self.has_missing = bool(np.isnan(values).any())
        self.low, self.high = get_value_range(feature, values)
        self.missing_coordinate = self.low - self._get_missing_offset()
        start = self.missing_coordinate if self.has_missing else self.low
        if self.is_category:
            self.range = [start - LEVEL_MARGIN, self.high + LEVEL_MARGIN]
        else:
            self.range = theme.make_padded_range([start, self.high])

    def _get_missing_offset(self) -> float:
        """Return the distance below the minimum, in axis units, at which missing values are plotted."""
        if self.is_category:
            return 1
        offset = MISSING_OFFSET_FRACTION * (self.high - self.low) or 1
        return max(offset, 1) if self.feature.is_integer else offset

    def to_coordinate(self, value: float) -> float:
        return self.missing_coordinate if math.isnan(value) else float(value)

    def to_jittered_coordinates(self, values: np.ndarray) -> np.ndarray:
        """Return the coordinates of the encoded `values`, with seeded jitter if the feature is categorical."""
        coordinates = np.where(np.isnan(values), self.missing_coordinate, values)
        if not self.is_category:
            return coordinates
        # The x and y axes need different seeds, or the jittered markers would lie on diagonals.
        seed = int(self.label_layout is LabelLayout.STACKED)
        return coordinates + np.random.default_rng(seed).uniform(-JITTER, JITTER, len(values))

    def format_title(
        self, suspects: Container[str] = (), font_size: int = text.FONT_SIZE, reserved_length: int = 0
    ) -> str:
        """Return the escaped one-line title, with the unit if it fits beside `reserved_length` further characters."""
        max_length = text.estimate_max_length(TITLE_WIDTH_FACTOR * self.length, font_size) - reserved_length
        title = text.flag_if_suspect(self.feature.label, self.feature.name, suspects)
        if len(title) > max_length:
            title = text.flag_if_suspect(self.feature.title, self.feature.name, suspects)
        return text.format_single_line(title, max_length)

    def make_layout(self, suspects: Container[str] = ()) -> Spec:
        """Return the Plotly axis: its range, title, ticks and hover format. The title is flagged if in `suspects`."""
        spec = theme.make_axis(range=self.range, zeroline=False, tickangle=0)
        spec["title"]["text"] = self.format_title(suspects)
        if self.feature.date_encoder:
            return spec | self._make_date_layout()
        return spec | (self._make_level_layout() if self.is_category else self._make_number_layout())

    def _make_date_layout(self) -> Spec:
        """Return the ticks of a date axis. Dates are encoded as integers, which `labelalias` replaces in hovers."""
        tick_count = int(np.clip(self.length / DATE_TICK_SPACING, 1, MAX_DATE_TICK_COUNT))
        tick_fractions = (np.arange(tick_count) + 0.5) / tick_count
        ticks = np.unique(np.rint(self.low + tick_fractions * (self.high - self.low))).tolist()
        labels = [self.feature.format_value(tick)[:ISO_DATE_LENGTH] for tick in ticks]
        if len(set(labels)) < len(labels):
            labels = [self.feature.format_value(tick).replace(" ", "<br>") for tick in ticks]
        if self.has_missing:
            ticks.append(self.missing_coordinate)
            labels.append("missing")
        if self.high - self.low < MAX_RANKED_LEVEL_COUNT:
            hover_values = np.arange(self.low, self.high + 1)
        else:
            hover_values = np.unique(self.values[~np.isnan(self.values)][:MAX_RANKED_LEVEL_COUNT])
        aliases = {f"{x:.0f}".replace("-", "−"): self.feature.format_value(x) for x in hover_values.tolist()}
        return {"hoverformat": ".0f", "labelalias": aliases, "tickvals": ticks, "ticktext": labels}

    def _make_number_layout(self) -> Spec:
        spec: Spec = {"hoverformat": ".0f" if self.feature.is_integer else f".{self.feature.digits}~r"}
        if not self.has_missing:
            spacing = NUMBER_TICK_SPACING * 2 if max(-self.low, self.high) >= MIN_LONG_NUMBER else NUMBER_TICK_SPACING
            return spec | {"nticks": min(int(self.length / spacing) + 2, 10)}
        interior_values = self.low + np.array([0.35, 0.85]) * (self.high - self.low)
        ticks = [float(f"{value:.{self.feature.digits - 1}g}") for value in interior_values]
        labels = [self.feature.format_value(tick) for tick in ticks]
        return spec | {"tickvals": [*ticks, self.missing_coordinate], "ticktext": [*labels, "missing"]}

    def _make_level_layout(self) -> Spec:
        # A hover rounds the jittered coordinate to the level's code, which `labelalias` replaces by its name.
        aliases = {str(code).replace("-", "−"): text.escape_html(name) for code, name in self._level_names.items()}
        aliases["−0"] = aliases.get("0", "")
        spec = {"hoverformat": ".0f", "labelalias": aliases, "tickfont": {"size": LABEL_FONT_SIZE}, "showgrid": False}
        if self.has_rotated_labels:
            spec |= {"tickangle": -90, "ticks": "outside", "ticklen": 2, "tickcolor": MUTED_COLOUR}
        elif self.is_crowded and self.label_layout is LabelLayout.HORIZONTAL:
            # Otherwise Plotly drops minor ticks that coincide with major ones.
            spec |= {"ticks": "inside", "ticklen": 0}
        return spec | self.make_level_ticks()

    @cached_property
    def _level_names(self) -> dict[int, str]:
        """The level names by coordinate, in labelling priority: by descending frequency, and then "missing"."""
        names = {code: self.feature.format_value(code) for code in rank_levels_by_count(self.feature, self.values)}
        if self.has_missing:
            names[int(self.missing_coordinate)] = "missing"
        return names

    @property
    def level_width(self) -> float:
        """The distance between adjacent levels, in pixels."""
        return self.length / (self.range[1] - self.range[0])

    @property
    def _max_horizontal_length(self) -> int:
        """The number of characters that fit under one level."""
        return int((self.level_width - LABEL_GAP) / (text.CHARACTER_WIDTH_FACTOR * LABEL_FONT_SIZE))

    @cached_property
    def is_crowded(self) -> bool:
        """Whether the feature is categorical and its level labels do not all fit side by side."""
        if not self.is_category:
            return False
        max_length = max(map(len, self._level_names.values()), default=0)
        required_length = MAX_LABEL_LENGTH if self.label_layout is LabelLayout.ROTATED else MIN_LABEL_LENGTH
        return self._max_horizontal_length < min(max_length, required_length)

    @property
    def has_rotated_labels(self) -> bool:
        return self.is_crowded and self.label_layout is LabelLayout.ROTATED

    def make_level_ticks(self, highlighted: float | None = None, highlighted_name: str = "") -> Spec:
        """Return ticks for as many of the most frequent levels as fit.

        The level with the code `highlighted` has top priority and is bold. `highlighted_name` names it if it is not
        among the levels that the axis ranks.
        """
        names = self._level_names
        bold_code = None
        if highlighted is not None:
            bold_code = int(self.to_coordinate(highlighted))
            names = {bold_code: highlighted_name or self.feature.format_value(highlighted)} | names
        if self.label_layout is not LabelLayout.STACKED and not self.is_crowded:
            labels = {code: text.truncate_text(name, self._max_horizontal_length) for code, name in names.items()}
            centres = {code: float(code) for code in names}
        else:
            labels = {code: text.truncate_text(name, MAX_LABEL_LENGTH) for code, name in names.items()}
            centres = self._position_labels(labels)
        codes = sorted(centres)
        texts = {code: text.escape_html(label) for code, label in labels.items()}
        ticks: Spec = {
            "tickvals": [centres[code] for code in codes],
            "ticktext": [f"<b>{texts[code]}</b>" if code == bold_code else texts[code] for code in codes],
        }
        if self.is_crowded and self.label_layout is LabelLayout.HORIZONTAL:
            ticks["minor"] = {"tickvals": codes, "ticks": "outside", "ticklen": 3, "tickcolor": MUTED_COLOUR}
        return ticks

    def _position_labels(self, labels: dict[int, str]) -> dict[int, float]:
        """Return the centre coordinate of each of `labels`, by code, omitting any that overlaps an earlier one."""
        centres: dict[int, float] = {}
        radii: dict[int, float] = {}
        for code, label in labels.items():
            if self.label_layout is LabelLayout.HORIZONTAL:
                radius = (len(label) * text.CHARACTER_WIDTH_FACTOR * LABEL_FONT_SIZE + LABEL_GAP) / 2 / self.level_width
                centre = self._clamp_label(code, radius)
            else:
                radius = LABEL_HEIGHT / 2 / self.level_width
                centre = code
            if all(abs(centre - centres[other]) >= radius + radii[other] for other in centres):
                centres[code] = centre
                radii[code] = radius
        return centres

    def _clamp_label(self, code: int, radius: float) -> float:
        """Return the centre of the label for `code`, moved inwards if its half-width `radius` would leave the axis.

        A moved label is centred between two levels, because Plotly's hover gives a tick's text to any marker at it.
        """
        lowest = self.range[0] + radius
        highest = self.range[1] - radius
        if code < lowest - JITTER:
            return math.floor(lowest) + 0.5
        if code > highest + JITTER:
            return math.floor(highest) + 0.5
        return code
