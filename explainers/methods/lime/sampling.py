"""Draw and score the samples of classic LIME: shared by all cases or, for "local" sampling, around each case."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from explainers.core.errors import InputError
from explainers.core.schema import Feature
from explainers.core.stats import compute_weighted_quantiles, sample_indices
from explainers.methods.lime.bins import Bins
from explainers.methods.lime.marginals import compute_kde_quantiles, get_feature_statistics, get_value_counts
from explainers.methods.lime.settings import LimeSettings
from explainers.runtime.cache import SHARED_CACHE, Arrays, read_disk_entry
from explainers.studies.study import Study

MAX_SAMPLE_CELL_COUNT = 1 << 24
MAX_REFERENCE_ROW_COUNT = 32_768
OVERSAMPLING_POWERS = (0.75, 0.8, 0.85, 0.9, 0.95)
MAX_VARIANCE_INFLATION = 4.0
UNIFORM_BITS = 30
MAX_PERSISTED_FEATURE_COUNT = 64
ALL = slice(None)


@dataclass(frozen=True)
class LimeSamples:
    """Encoded samples, with one prior weight and one model score per sample."""

    values: np.ndarray  # Shape (feature_count, sample_count).
    prior_weights: np.ndarray  # Each sample's weight before the proximity kernel is applied.
    scores: np.ndarray  # For one class.


def draw_uniforms(
    study: Study, settings: LimeSettings, is_holdout: bool, sample_slice: slice = ALL, features: int | slice = ALL
) -> np.ndarray:
    """Return the `features` and `sample_slice` of a seeded (feature_count, sample_count) array in (0, 1).

    With `is_holdout`, the values are independent of those that the surrogate is fitted on.
    """
    feature_count = len(study.schema)
    # A prefix of a Sobol sequence does not depend on the sequence's length.
    sample_count = sample_slice.stop or settings.sample_count
    if feature_count * sample_count > MAX_SAMPLE_CELL_COUNT:
        max_sample_count = MAX_SAMPLE_CELL_COUNT // feature_count
        problem = f"With {feature_count} features, the limit is {max_sample_count:,} samples, not {sample_count:,}."
        raise InputError(f"{problem} Ask for fewer.")

    draws = settings.draws or "sobol"

    def draw_points() -> Arrays:
        """Return the "points" (feature_count, sample_count), as integers of `UNIFORM_BITS` bits."""
        rng = np.random.default_rng([settings.seed, is_holdout])
        if draws == "random":
            return {"points": rng.integers(2**UNIFORM_BITS, size=(feature_count, sample_count), dtype=np.uint32)}
        from scipy.stats import qmc

        sequence = qmc.Sobol(feature_count, bits=UNIFORM_BITS, rng=rng)
        # SciPy warns unless the first draw has a power-of-two size. Other sizes are only less balanced, so draw one
        # point first.
        points = np.vstack([sequence.random(1), sequence.random(sample_count - 1)])
        return {"points": (points.T * 2**UNIFORM_BITS).astype(np.uint32, order="C")}

    # Persisting the default points lets later studies skip the slow import of scipy.stats. A private study may read
    # them from disk, but never writes there.
    key = "points", draws, feature_count, sample_count, settings.seed, is_holdout
    is_default = draws == "sobol" and settings.seed == 0 and feature_count <= MAX_PERSISTED_FEATURE_COUNT
    if is_default and not study.private:
        arrays = SHARED_CACHE.get_or_compute(key, draw_points, always_persist=True)
    else:
        arrays = study.cached(*key, compute=lambda: read_disk_entry(key) or draw_points())
    return (arrays["points"][features, sample_slice] + 0.5) / 2**UNIFORM_BITS


def compute_draw_rates(bins: Sequence[Bins | None], draws: str | None) -> list[np.ndarray | None]:
    """Return each feature's sampling probability per bin; None for an unbinned feature.

    The rate is proportional to fraction^power, where the fraction is the bin's entry in `Bins.fractions`. The power is
    1 unless `draws` is "sobol".

    Sobol draws oversample rare bins and correct that with importance weights, which reduces the variance for a case in
    a rare bin without bias. Their power is the smallest of `OVERSAMPLING_POWERS` that reduces the effective sample size
    by a factor of at most `MAX_VARIANCE_INFLATION`, or else 1.
    """
    bin_fractions = [feature_bins.fractions for feature_bins in bins if feature_bins is not None]

    def has_acceptable_variance(power: float) -> bool:
        factors = (np.sum(fractions ** (2 - power)) * np.sum(fractions**power) for fractions in bin_fractions)
        return bool(sum(map(np.log, factors)) <= np.log(MAX_VARIANCE_INFLATION))

    power = min(filter(has_acceptable_variance, OVERSAMPLING_POWERS), default=1.0) if draws == "sobol" else 1.0
    powers = [None if feature_bins is None else feature_bins.fractions**power for feature_bins in bins]
    return [None if values is None else values / np.sum(values) for values in powers]


def sample_from_bins(
    bins: Bins, rates: np.ndarray, uniforms: np.ndarray, feature: Feature
) -> tuple[np.ndarray, np.ndarray]:
    """Map each of `uniforms` to a bin, with probabilities `rates`, and to a uniform value within that bin.

    Returns the values and their importance weights, fraction / rate.
    """
    drawable = np.flatnonzero(rates)
    cumulative = np.cumsum(rates[drawable])
    slots = np.searchsorted(cumulative[:-1], uniforms)
    indices = drawable[slots]
    offsets = 1 - (cumulative[slots] - uniforms) / rates[indices]
    low = bins.low[indices]
    high = bins.high[indices]
    if feature.discrete_values:
        first = np.searchsorted(feature.discrete_values, low)
        count = np.searchsorted(feature.discrete_values, high, "right") - first
        value_indices = first + np.minimum(offsets * count, count - 1).astype(int)
        values = np.take(feature.discrete_values, value_indices, mode="clip")
    elif feature.is_integer:
        values = np.floor(low + offsets * (high - low + 1))
    else:
        values = low + offsets * (high - low)
    return np.clip(values, low, high), bins.fractions[indices] / rates[indices]


def _to_standard_normal(uniforms: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(uniforms)


def _sample_unbinned(study: Study, feature_index: int, sampling: str, uniforms: np.ndarray) -> np.ndarray:
    """Map `uniforms` to values of one feature by `sampling`: "normal", "kde", or else its empirical quantiles.

    Missing values occur as often as in the reference.
    """
    statistics = get_feature_statistics(study)
    non_missing = uniforms < 1 - statistics.missing_fraction[feature_index]
    uniforms = np.where(non_missing, uniforms / (1 - statistics.missing_fraction[feature_index]), 0.5)
    if sampling == "normal":
        values = statistics.mean[feature_index] + statistics.sd[feature_index] * _to_standard_normal(uniforms)
    elif sampling == "kde":
        values = compute_kde_quantiles(get_value_counts(study, feature_index), uniforms)
    else:
        counts = get_value_counts(study, feature_index)
        values = compute_weighted_quantiles(counts.values, counts.weights, uniforms)
    return np.where(non_missing, study.schema[feature_index].round_to_valid_values(values), np.nan)


def get_shared_samples(
    study: Study, settings: LimeSettings, bins: Sequence[Bins | None], output: int, is_holdout: bool = False
) -> LimeSamples:
    """Return the samples that all cases share, scored for class index `output`.

    Each feature is drawn independently from its marginal. For "reference" sampling, the samples are reference rows.
    """

    def draw_values() -> Arrays:
        """Return the "values" and "prior_weights" of `LimeSamples`."""
        if settings.sampling == "reference":
            row_indices = sample_indices(len(study.weights), MAX_REFERENCE_ROW_COUNT)
            values = np.ascontiguousarray(study.reference_rows[row_indices].T)
            prior_weights = study.weights[row_indices]
        else:
            values = draw_uniforms(study, settings, is_holdout)
            prior_weights = np.ones(settings.sample_count)
            for j, (feature_bins, rates) in enumerate(zip(bins, compute_draw_rates(bins, settings.draws))):
                if feature_bins is None or rates is None:
                    values[j] = _sample_unbinned(study, j, settings.sampling, values[j])
                else:
                    values[j], importance_weights = sample_from_bins(feature_bins, rates, values[j], study.schema[j])
                    prior_weights *= importance_weights
        return {"values": values, "prior_weights": prior_weights}

    def compute_scores() -> Arrays:
        """Return the "scores" (output_count, sample_count) of the samples."""
        return {"scores": np.ascontiguousarray(study.model.predict(sampled["values"].T).T)}

    edges = [None if feature_bins is None else feature_bins.edges for feature_bins in bins]
    key = (settings.sampling, settings.sample_count, settings.seed, settings.draws, is_holdout, *edges)
    sampled = study.cached("samples", *key, compute=draw_values, is_large=True)
    scored = study.cached("sample scores", *key, compute=compute_scores)
    return LimeSamples(sampled["values"], sampled["prior_weights"], scored["scores"][output])


def draw_local_samples(
    study: Study,
    settings: LimeSettings,
    bins: Sequence[Bins | None],
    rows: np.ndarray,
    output: int,
    is_holdout: bool = False,
) -> list[LimeSamples]:
    """Return samples around each of the encoded `rows`, scored for class index `output`. See `_perturb_feature`."""
    uniforms = draw_uniforms(study, settings, is_holdout)
    feature_count, sample_count = uniforms.shape
    values = np.empty((len(rows), feature_count, sample_count))
    radius = settings.effective_radius
    for j, feature_bins in enumerate(bins):
        values[:, j] = _perturb_feature(study, j, feature_bins, rows[:, j, None], uniforms[j], radius)
    sample_rows = values.transpose(0, 2, 1).reshape(-1, feature_count)
    scores = study.model.predict(sample_rows)[:, output].reshape(len(rows), sample_count)
    return [LimeSamples(values[i], np.ones(sample_count), scores[i]) for i in range(len(rows))]


def _perturb_feature(
    study: Study, feature_index: int, bins: Bins | None, case_values: np.ndarray, uniforms: np.ndarray, radius: float
) -> np.ndarray:
    """Return one feature's samples (case_count, sample_count) around `case_values` (case_count, 1).

    A continuous value gets normal noise of `radius` standard deviations, clipped to the range of the reference and the
    case. A missing value, or any value of a feature with `bins`, is redrawn from the reference with probability 1 −
    exp(−radius).
    """
    feature = study.schema[feature_index]
    redraw_probability = -np.expm1(-radius)
    redraw_mask = uniforms < redraw_probability
    rescaled = np.minimum(uniforms / redraw_probability, 1 - 1e-12)  # Uniform on (0, 1) within `redraw_mask`.
    if bins is not None:
        redrawn, _ = sample_from_bins(bins, bins.fractions, rescaled, feature)
        return np.where(redraw_mask, redrawn, case_values)

    statistics = get_feature_statistics(study)
    perturbed = case_values + radius * statistics.sd[feature_index] * _to_standard_normal(uniforms)
    if feature.is_integer:
        perturbed = np.where(case_values % 1 == 0, np.rint(perturbed), perturbed)
    discrete_mask = np.isin(case_values, feature.discrete_values)
    perturbed = np.where(discrete_mask, feature.round_to_valid_values(perturbed), perturbed)
    minimum, maximum = statistics.minimum[feature_index], statistics.maximum[feature_index]
    perturbed = np.clip(perturbed, np.minimum(case_values, minimum), np.maximum(case_values, maximum))
    missing_mask = np.isnan(case_values[:, 0])
    if missing_mask.any():
        redrawn = _sample_unbinned(study, feature_index, "quantile", rescaled)
        perturbed[missing_mask] = np.where(redraw_mask, redrawn, np.nan)
    return perturbed
