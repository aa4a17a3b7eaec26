"""LIME's settings: their validation, defaults, dependencies and text formats."""

import json
import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from explainers.core.errors import InputError, find_name_index
from explainers.core.messages import Option

BINNED_SAMPLINGS = ("quantile", "equal", "tree-label", "tree-score")
FIELD_CHOICES = {
    "sampling": (*BINNED_SAMPLINGS, "normal", "kde", "local", "reference"),
    "selection": ("auto", "forward", "highest-weights", "lasso", "tree"),
    "distance": ("gower", "euclidean", "manhattan"),
    "surrogate": ("ridge", "tree"),
    "draws": ("sobol", "random"),
    "neighbours": ("near", "classic"),
}
CLASSIC_ONLY_FIELDS = ("distance", "gower_power", "kernel_width", "radius", "draws")
DEFAULT_BIN_COUNT = 3
MAX_BIN_COUNT = 10
MIN_SAMPLE_COUNT = 64
MAX_SAMPLE_COUNT = 1 << 20
DEFAULT_SAMPLE_COUNT = 32_768
DEFAULT_LOCAL_SAMPLE_COUNT = 2048
DEFAULT_KEEP_RATE = 0.9
MAX_MEAN_REDRAWN_COUNT = 5  # The default keep rate redraws at most this many features of a neighbour on average.
KEEP_RATE_RANGE = (0.01, 0.9999)
DEFAULT_RADIUS = 0.25
MAX_FORWARD_FEATURE_COUNT = 6
MAX_FEATURE_COUNT = 2000
CLASSIC_DEFAULTS = {"distance": "gower", "gower_power": 1.0, "radius": DEFAULT_RADIUS, "draws": "sobol"}
FIELD_FORMATS = {  # How `str(settings)` shows the fields whose value alone would be ambiguous.
    "gower_power": "power {}",
    "kernel_width": "width {}",
    "n_features": "{} features",
    "seed": "seed {}",
    "surrogate": "{} surrogate",
    "selection": "{} selection",
    "samples": "{} samples",
    "draws": "{} draws",
    "keep": "keep {}",
}


class _ImplicitDefault(str):
    """A default value that stays distinguishable from an explicit one, even after `dataclasses.replace`."""


def get_setting_option(name: str) -> Option:
    """Return the names that the interfaces give to the field `name` of `LimeSettings`."""
    phrase = "keep rate" if name == "keep" else name.replace("_", " ")
    label = "Features" if name == "n_features" else phrase.capitalize()
    return Option(name, "--" + phrase.replace(" ", "-"), f"“{label}”")


def _validate_integer(name: str, value: Any, minimum: int, maximum: int, qualifier: str = "") -> int:
    """Return `value` of the field `name` as an int, or raise InputError with `qualifier` after the field's name."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_number and not value % 1 and minimum <= float(value) <= maximum:
        return int(float(value))
    requirement = f"must be an integer from {minimum:,} to {maximum:,}, not {value!r}."
    raise InputError(get_setting_option(name) + f"{qualifier} {requirement}")


def _validate_positive(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(get_setting_option(name) + f" must be a positive number, not {value!r}.")
    return float(value)


def parse_setting_value(text: str) -> Any:
    """Parse `text` as a JSON object or a number. Return None if it is empty, and the text itself if parsing fails."""
    text = text.strip()
    if not text:
        return None
    try:
        if text.startswith("{"):
            return json.loads(text)
        value = float(text)
    except ValueError:
        return text
    return int(value) if value.is_integer() else value


@dataclass(frozen=True)
class LimeSettings:
    """How LIME draws samples, weights them and fits its surrogate.

    Unbinned `sampling` selects classic LIME, and so does a value for `distance`, `gower_power`, `kernel_width`,
    `radius` or `draws`.

    Parameters
    ----------
    sampling : str, default="tree-score"
        Binned: "quantile", "equal", "tree-label" or "tree-score". Unbinned: "normal", "kde", "local" or "reference".
    bins : int, "auto" or mapping of str to int, default=3
        The number of bins, from 2 to 10. A mapping sets it by feature name, and the other features get 3.
    n_features : int, default=3
        The number of features that get a weight.
    selection : {"auto", "forward", "highest-weights", "lasso", "tree"}, default="auto"
        How those features are selected.
    distance : {"gower", "euclidean", "manhattan"}, optional
        The distance that weights the samples. The default is "gower".
    gower_power : float, optional
        The exponent of the Gower distance. The default is 1.
    kernel_width : float, optional
        The kernel width for the other distances. The default is 0.75·√feature_count.
    radius : float, optional
        The scale of "local" sampling, in reference standard deviations. The default is 0.25.
    surrogate : {"ridge", "tree"}, default="ridge"
        The surrogate model.
    samples : int, optional
        The number of samples. The default is 32,768, or 2,048 for "local". With near neighbours it is an upper limit.
    seed : int, default=0
        The random seed.
    draws : {"sobol", "random"}, optional
        Quasi-random or pseudo-random draws. The default is "sobol".
    neighbours : {"near", "classic"}, default="near"
        Whether a sample is the case with some values replaced, or is drawn from the whole reference.
    keep : float, optional
        The probability that a feature of a near neighbour is not redrawn. The default is 0.9, or more above 50
        features.

    Raises
    ------
    InputError
        If a value is out of range, or if options of near neighbours and of classic LIME are combined.

    Examples
    --------
    >>> import explainers as ex
    >>> print(ex.LimeSettings("quantile", bins=4, distance="euclidean"))
    quantile 4, classic, euclidean
    """

    sampling: str = "tree-score"
    bins: int | str | Mapping[str, int] = DEFAULT_BIN_COUNT
    n_features: int = 3
    selection: str = "auto"
    distance: str | None = None
    gower_power: float | None = None
    kernel_width: float | None = None
    radius: float | None = None
    surrogate: str = "ridge"
    samples: int | None = None
    seed: int = 0
    draws: str | None = None
    neighbours: str = _ImplicitDefault("near")
    keep: float | None = None

    def __post_init__(self) -> None:
        validated: dict[str, Any] = {}
        for name, choices in FIELD_CHOICES.items():
            value = getattr(self, name)
            if not isinstance(value, _ImplicitDefault) and (value is not None or name not in CLASSIC_ONLY_FIELDS):
                validated[name] = choices[find_name_index(str(value).replace("_", "-"), choices, name)]
        if isinstance(self.bins, Mapping):
            validated["bins"] = {
                name: _validate_integer("bins", count, 2, MAX_BIN_COUNT, f" of {name}")
                for name, count in sorted(self.bins.items())
            }
        elif self.bins != "auto":
            validated["bins"] = _validate_integer("bins", self.bins, 2, MAX_BIN_COUNT, ", unless 'auto',")
        validated["n_features"] = _validate_integer("n_features", self.n_features, 1, MAX_FEATURE_COUNT)
        validated["seed"] = _validate_integer("seed", self.seed, 0, 2**32 - 1)
        if self.samples is not None:
            validated["samples"] = _validate_integer("samples", self.samples, MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT)
        for name in ("gower_power", "radius", "kernel_width", "keep"):
            if getattr(self, name) is not None:
                validated[name] = _validate_positive(name, getattr(self, name))
        vars(self).update(validated)
        min_rate, max_rate = KEEP_RATE_RANGE
        if self.keep is not None and not min_rate <= self.keep <= max_rate:
            requirement = f" must lie between {min_rate} and {max_rate}, not {self.keep:g}."
            raise InputError(get_setting_option("keep") + requirement)
        vars(self).update(self._resolve_neighbours())

    def _resolve_neighbours(self) -> dict[str, Any]:
        """Return the field values that make the settings purely near or purely classic; raise InputError on a mix."""
        classic_values = {name: getattr(self, name) for name in CLASSIC_ONLY_FIELDS if getattr(self, name) is not None}
        if not self.is_binned:
            classic_values["sampling"] = self.sampling
        is_explicit = not isinstance(self.neighbours, _ImplicitDefault) or self.keep is not None
        if self.is_near and (is_explicit or not classic_values):
            for name, value in classic_values.items():
                keep_text = get_setting_option("keep") + ", which is for near neighbours."
                problem = f" {value} is for classic LIME, and does not go with "
                conflict = "near neighbours." if self.keep is None else keep_text
                raise InputError(get_setting_option(name) + problem + conflict)
            return dict.fromkeys(CLASSIC_ONLY_FIELDS)
        if self.keep is not None:
            raise InputError(get_setting_option("keep") + " is for near neighbours, and does not go with classic LIME.")
        return CLASSIC_DEFAULTS | classic_values | {"neighbours": "classic"}

    def __hash__(self) -> int:
        return hash(repr(self))

    @property
    def is_binned(self) -> bool:
        return self.sampling in BINNED_SAMPLINGS

    @property
    def is_near(self) -> bool:
        return self.neighbours == "near"

    @property
    def effective_radius(self) -> float:
        """`radius` or its default, in reference standard deviations."""
        return self.radius or DEFAULT_RADIUS

    def get_keep_rate(self, feature_count: int) -> float:
        """Return `keep`, or its default: 0.9, raised above 50 features so that about five are redrawn."""
        return self.keep or max(DEFAULT_KEEP_RATE, round(1 - MAX_MEAN_REDRAWN_COUNT / feature_count, 3))

    def resolve_selection(self, feature_count: int) -> str:
        """Return the selection method that is used when the study has `feature_count` features."""
        if self.n_features >= feature_count:
            return "forward"
        if self.selection == "auto":
            return "forward" if self.n_features <= MAX_FORWARD_FEATURE_COUNT else "highest-weights"
        return self.selection

    @property
    def sample_count(self) -> int:
        return self.samples or (DEFAULT_LOCAL_SAMPLE_COUNT if self.sampling == "local" else DEFAULT_SAMPLE_COUNT)

    def get_kernel_width(self, feature_count: int) -> float:
        """Return `kernel_width`, or its default of 0.75·√`feature_count`."""
        return self.kernel_width or 0.75 * math.sqrt(feature_count)

    def get_effective_fields(self) -> list[str]:
        """Return the names of the fields that affect the result, given the values of the others."""
        is_local = self.sampling == "local"
        is_gower = self.distance == "gower"
        is_unused = {
            "bins": not self.is_binned,
            "neighbours": not self.is_binned,
            "radius": not is_local,
            "distance": is_local,
            "gower_power": is_local or not is_gower,
            "kernel_width": is_local or is_gower,
            **dict.fromkeys(("samples", "seed", "draws"), self.sampling == "reference"),
        }
        is_unused |= dict.fromkeys(CLASSIC_ONLY_FIELDS if self.is_near else ["keep"], True)
        return [field.name for field in fields(self) if not is_unused.get(field.name)]

    def get_unused_fields(self) -> list[str]:
        """Return the names of the fields that differ from their default but do not affect the result."""
        defaults = vars(LimeSettings(self.sampling, neighbours=self.neighbours))
        effective_fields = self.get_effective_fields()
        return [name for name, value in vars(self).items() if value != defaults[name] and name not in effective_fields]

    def reset_unused_fields(self) -> "LimeSettings":
        """Return equivalent settings in which the unused fields have their defaults."""
        unused_fields = self.get_unused_fields()
        return LimeSettings(**{name: value for name, value in vars(self).items() if name not in unused_fields})

    def to_text(self) -> dict[str, str]:
        """Return every field as text for a URL or the command line; "" for a field that is None."""
        texts = {name: "" if value is None else str(value).removesuffix(".0") for name, value in vars(self).items()}
        if isinstance(self.bins, Mapping):
            texts["bins"] = json.dumps(self.bins)
        return texts

    @classmethod
    def from_text(cls, texts: Mapping[str, str | None]) -> "LimeSettings":
        """Create settings from the format of `to_text`. Empty and absent fields get their defaults."""
        return cls(**cls.parse_values(texts))

    @classmethod
    def parse_values(cls, texts: Mapping[str, str | None]) -> dict[str, Any]:
        """Parse the non-empty fields in `texts`, without validating them."""
        values = {field.name: parse_setting_value(texts.get(field.name) or "") for field in fields(cls)}
        return {name: value for name, value in values.items() if value is not None}

    @classmethod
    def from_mixed_values(cls, **values: Any) -> "LimeSettings":
        """Create settings from `values` that may include fields of both near and classic LIME.

        `neighbours`, or an unbinned `sampling`, selects the kind. The other kind's fields and unused fields are
        dropped.
        """
        values = {name: value for name, value in values.items() if value is not None}
        neighbours = values.get("neighbours")
        if not cls(values.get("sampling", cls.sampling)).is_binned:
            neighbours = "classic"
        if neighbours is None:
            return cls(**values).reset_unused_fields()
        excluded = CLASSIC_ONLY_FIELDS if cls(neighbours=neighbours).is_near else ("keep",)
        applicable = {name: value for name, value in values.items() if name not in excluded}
        return cls(**applicable | {"neighbours": neighbours}).reset_unused_fields()

    def to_cli_arguments(self) -> list[str]:
        """Return the command-line arguments that reproduce these settings, including values that are defaults."""
        texts = self.to_text() | {"samples": str(self.sample_count)}
        arguments = []
        for name in self.get_effective_fields():
            if texts[name]:
                arguments += ["--keep-rate" if name == "keep" else f"--{name.replace('_', '-')}", texts[name]]
        return arguments

    def __str__(self) -> str:
        """Return a short name: the sampling, then every other effective field that differs from its default."""
        texts = self.to_text()
        default_texts = LimeSettings(neighbours=self.neighbours).to_text()
        parts = [self._format_sampling()]
        if self.is_binned and not self.is_near:
            parts.append("classic")
        for name in self.get_effective_fields():
            if name not in ("sampling", "bins", "radius", "neighbours") and texts[name] != default_texts[name]:
                parts.append(FIELD_FORMATS.get(name, "{}").format(texts[name]))
        return ", ".join(parts)

    def _format_sampling(self) -> str:
        """Return the name of the sampling with its radius or bin count."""
        if self.sampling == "local":
            return f"local {self.to_text()['radius']}"
        if not self.is_binned:
            return self.sampling
        if isinstance(self.bins, Mapping):
            counts = "; ".join(f"{name} {count}" for name, count in sorted(self.bins.items()))
            return f"{self.sampling} by feature ({counts})"
        return f"{self.sampling} {self.bins}"


LIME_DEFAULTS = LimeSettings(sampling="quantile", bins=4, samples=5000, draws="random")
"""The defaults of R's lime package: classic LIME with four quantile bins and 5,000 random samples."""

SHARP = LimeSettings(bins="auto", distance="euclidean", kernel_width=0.42, samples=1 << 18)
"""Classic LIME with automatic bins and a narrow Euclidean kernel, which needs 262,144 samples."""

LOCAL_TREE = LimeSettings(sampling="local", surrogate="tree")
"""Classic LIME that samples around the case, without bins, and fits a regression tree as the surrogate."""
