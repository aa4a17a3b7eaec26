"""Compute the nine features of a land pair, under each of the three definitions in docs/scans.md."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from explainers.bullets.hamby import TRAINING_RESOLUTION
from explainers.bullets.scans import cmps
from explainers.bullets.scans.alignment import Alignment, align_signatures
from explainers.bullets.scans.gaps import MIN_SHARED_FRACTION, discount_correlation
from explainers.bullets.scans.signatures import Signature, signature
from explainers.bullets.scans.smoothing import fit_loess
from explainers.bullets.scans.striae import Striae, find_striae
from explainers.bullets.scans.x3p import Scan
from explainers.core.cached_property import locked_cached_property
from explainers.core.errors import InputError, find_name_index
from explainers.core.notebook_display import NotebookDisplayMixin

# The LOESS span of the trend that rough_cor removes.
WAVINESS_SPAN = 0.3
MICRONS_PER_MM = 1000
FEATURE_NAMES = ("ccf", "rough_cor", "D", "sd_D", "matches", "mismatches", "cms", "non_cms", "sum_peaks")


@dataclass(frozen=True, eq=False)
class PairMeasurements:
    """The aligned signatures and their striae, from which all features are computed. `spacing` is in µm per sample."""

    alignment: Alignment
    striae: Striae
    spacing: float

    def to_mm(self, sample_count: int) -> float:
        return sample_count * self.spacing / MICRONS_PER_MM

    def fit_waviness(self) -> np.ndarray:
        """Return the LOESS trend of the mean of both signatures over their overlap; NaN inside gaps."""
        first, second = self.alignment.get_overlapping_values()
        shared_mask = self.alignment.shared_mask
        trend = (first + second) / 2
        sample_numbers = np.flatnonzero(shared_mask) + self.alignment.overlap.start + 1.0
        trend[shared_mask] = fit_loess(sample_numbers, trend[shared_mask], WAVINESS_SPAN)
        return trend

    def compute_rough_cor(self) -> float:
        """Return the correlation of the signatures after subtracting their common waviness, discounted for gaps."""
        residuals = np.array(self.alignment.get_overlapping_values()) - self.fit_waviness()
        correlation = np.corrcoef(residuals.compress(self.alignment.shared_mask, axis=1))[0, 1]
        fraction = self.alignment.shared_fraction
        return float(correlation if fraction == 1 else discount_correlation(correlation, fraction))

    def compute_rms_distance(self) -> float:
        """Return the root mean square difference in µm between the signatures, over the samples measured in both."""
        first, second = self.alignment.get_overlapping_values()
        return float(np.sqrt(np.mean((first - second)[self.alignment.shared_mask] ** 2)))

    def sum_standard_deviations(self) -> float:
        """Return the sum of the two whole signatures' standard deviations, in µm."""
        signatures = self.alignment.first, self.alignment.second
        return float(sum(values[~np.isnan(values)].std(ddof=1) for values in signatures))

    def sum_matching_heights(self) -> float:
        """Return the sum of the absolute heights of the matching striae, in µm."""
        return float(np.abs(self.striae.heights[self.striae.match_mask]).sum())

    def compute_striae_rates(self, match_length_mm: float, mismatch_length_mm: float) -> dict[str, float]:
        """Return the count and the longest run of the matching and of the non-matching striae, per mm.

        matches and cms are divided by `match_length_mm`, and mismatches and non_cms by `mismatch_length_mm`.
        """
        striae = self.striae
        return {
            "matches": striae.match_mask.sum() / match_length_mm,
            "mismatches": (~striae.match_mask).sum() / mismatch_length_mm,
            "cms": len(striae.find_longest_run(True)) / match_length_mm,
            "non_cms": len(striae.find_longest_run(False)) / mismatch_length_mm,
        }


def _compute_scaled_features(pair: PairMeasurements, rough_cor: float, mismatch_length_mm: float) -> dict[str, float]:
    """Return the features of "training" and "legacy", whose formulas differ only in the last two arguments."""
    overlap_mm = pair.to_mm(len(pair.alignment.overlap))
    return {
        "ccf": pair.alignment.ccf,
        "rough_cor": rough_cor,
        "D": pair.compute_rms_distance() * pair.spacing / MICRONS_PER_MM,
        "sd_D": pair.sum_standard_deviations() * pair.spacing / MICRONS_PER_MM,
        **pair.compute_striae_rates(overlap_mm, mismatch_length_mm),
        "sum_peaks": pair.sum_matching_heights() / overlap_mm,
    }


def _compute_training_features(pair: PairMeasurements) -> dict[str, float]:
    measured_mm = pair.to_mm(pair.alignment.length - 1 - int(pair.alignment.gap_mask.sum()))
    return _compute_scaled_features(pair, pair.compute_rough_cor(), measured_mm)


def _compute_legacy_features(pair: PairMeasurements) -> dict[str, float]:
    return _compute_scaled_features(pair, pair.alignment.ccf, (pair.alignment.length - 1) / MICRONS_PER_MM)


def _compute_today_features(pair: PairMeasurements) -> dict[str, float]:
    alignment = pair.alignment
    shorter_mm = pair.to_mm(min(len(alignment.first), len(alignment.second)))
    return {
        "ccf": alignment.ccf,
        "rough_cor": pair.compute_rough_cor(),
        "D": pair.compute_rms_distance() * np.sqrt(alignment.length) / len(alignment.overlap),
        "sd_D": pair.sum_standard_deviations(),
        **pair.compute_striae_rates(shorter_mm, shorter_mm),
        "sum_peaks": pair.sum_matching_heights(),
    }


@dataclass(frozen=True)
class FeatureDefinition:
    """The formulas and preprocessing parameters of one definition of the features.

    `window` is the width in samples of the moving mean that precedes peak detection. With a `spacing`, every land is
    resampled to it and gaps are kept; without one, gaps are closed as in R.
    """

    name: str
    compute_features: Callable[[PairMeasurements], dict[str, float]]
    window: int
    spacing: float | None = None

    def measure_pair(self, first: np.ndarray, second: np.ndarray, spacing: float) -> PairMeasurements:
        """Align the signature values `first` and `second`, which are `spacing` µm apart, and find their striae."""
        alignment = align_signatures(first, second)
        return PairMeasurements(alignment, find_striae(alignment, self.window), spacing)


DEFINITIONS = {
    "training": FeatureDefinition("training", _compute_training_features, window=25, spacing=TRAINING_RESOLUTION),
    "today": FeatureDefinition("today", _compute_today_features, window=37),
    "legacy": FeatureDefinition("legacy", _compute_legacy_features, window=37),
}


@dataclass(frozen=True, eq=False)
class LandComparison(NotebookDisplayMixin):
    """The result of `compare_lands`.

    Attributes
    ----------
    first, second : Signature
        The two signatures, resampled to a common spacing.
    definition : FeatureDefinition
        The definition under which they are compared.
    measurements : PairMeasurements
        Their alignment and striae.
    features : dict of str to float
        The nine features.
    lag : int
        The lag of the alignment, in samples.
    cmps : CmpsResult
        The congruent matching profile segments, whose number is `cmps.count`.
    """

    first: Signature
    second: Signature
    definition: FeatureDefinition
    measurements: PairMeasurements

    @locked_cached_property
    def features(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.definition.compute_features(self.measurements).items()}

    @property
    def lag(self) -> int:
        return self.measurements.alignment.lag

    @locked_cached_property
    def cmps(self) -> cmps.CmpsResult:
        # Gaps are filled with a constant, which correlates with nothing.
        signatures = (land.resample_closing_gaps(cmps.SPACING) for land in (self.first, self.second))
        return cmps.compute_cmps(*(np.nan_to_num(land.values) for land in signatures))


def compare_lands(first: Signature | Scan, second: Signature | Scan, definition: str = "training") -> LandComparison:
    """Align two lands and compute their nine features.

    Parameters
    ----------
    first, second : Signature or Scan
        The two lands. The signature of a scan is extracted with the default settings.
    definition : {"training", "today", "legacy"}, default="training"
        "training" is the definition that rtrees was trained on: it resamples both lands to 1.5625 µm and uses only the
        points measured in both. "today" and "legacy" reproduce the two functions of bulletxtrctr: they close gaps, and
        resample the finer land.

    Returns
    -------
    LandComparison
        The `features`, the `lag` in samples and the `cmps`.

    Raises
    ------
    InputError
        If `definition` is unknown, a scan gives no signature, or under 55% of the overlap is measured in both lands.

    Examples
    --------
    >>> import explainers as ex
    >>> first = ex.read_scan(scan_directory / "Known" / "Land 1.x3p")
    >>> second = ex.read_scan(scan_directory / "Questioned" / "Land 3.x3p")
    >>> round(ex.compare_lands(first, second).features["ccf"], 1)
    0.9
    """
    feature_definition = list(DEFINITIONS.values())[find_name_index(definition, DEFINITIONS, "definition")]
    first = signature(first, spacing=feature_definition.spacing) if isinstance(first, Scan) else first
    second = signature(second, spacing=feature_definition.spacing) if isinstance(second, Scan) else second
    spacing = feature_definition.spacing or max(first.spacing, second.spacing)
    resample = Signature.resample_keeping_gaps if feature_definition.spacing else Signature.resample_closing_gaps
    first, second = resample(first, spacing), resample(second, spacing)
    measurements = feature_definition.measure_pair(first.values, second.values, spacing)
    if measurements.alignment.shared_fraction < MIN_SHARED_FRACTION:
        raise InputError(
            f"{first.name} and {second.name} cannot be compared: only {measurements.alignment.shared_fraction:.0%} of "
            f"their overlap is measured in both; the minimum is {MIN_SHARED_FRACTION:.0%}."
        )
    return LandComparison(first, second, feature_definition, measurements)
