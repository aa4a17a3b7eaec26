"""Detect features that bulletxtrctr computed on another scale than the one that the rtrees forest was trained on."""

import numpy as np
import pandas as pd

SD_D_MICRON_RANGE = (0.3, 50)  # Plausible bounds of an sd_D in µm. All of the forest's split thresholds are below 0.01.
# extract_features_all divides D by about √1,000, whereas a D in µm is over half of sd_D.
MAX_D_TO_SD_D_RATIO = 0.1
TODAY_EXTRACTOR_CAVEAT = (
    "The table looks like one from today's bulletxtrctr (extract_features_all), whose D and sd_D lie beyond every "
    "split of rtrees, so that they tell no land pairs apart. Its sum_peaks is not per mm either. "
    "Put the three on the forest's scale before you trust a score."
)
LEGACY_EXTRACTOR_CAVEAT = (
    "It equals ccf in every case, as in a table from bulletxtrctr's extract_features_all_legacy. That function also "
    "multiplies mismatches and non_cms by the scan's µm per sample, and D and sd_D by that over 1.5625. "
    "Divide these out, if you have not."
)
TODAY_DEFINITION_CAVEATS = dict.fromkeys(
    ("D", "sd_D", "sum_peaks"),
    "The definition “today” puts these on another scale than the model learnt. It is for comparing with R only.",
)
LEGACY_DEFINITION_CAVEATS = dict.fromkeys(
    ("rough_cor", "mismatches", "non_cms"),
    "The definition “legacy” measures these otherwise than the model learnt them. It is for comparing with R only.",
)


def detect_extractor_caveats(features: pd.DataFrame) -> dict[str, str]:
    """Return a caveat, by feature name, for each column of `features` whose values identify a bulletxtrctr function.

    `features` has one row per land pair. One pair of different lands is sufficient.
    """
    pairs = features[["ccf", "rough_cor", "D", "sd_D"]].apply(pd.to_numeric, errors="coerce").astype(float).dropna()
    pairs = pairs[~np.isclose(pairs.ccf, 1)]  # A self-comparison has the same values under every function.
    if pairs.empty:
        return {}
    caveats = {}
    if np.allclose(pairs.rough_cor, pairs.ccf, rtol=1e-7, atol=0):
        caveats["rough_cor"] = LEGACY_EXTRACTOR_CAVEAT
    today_mask = pairs.sd_D.between(*SD_D_MICRON_RANGE) & (pairs.D / pairs.sd_D).between(0.001, MAX_D_TO_SD_D_RATIO)
    if today_mask.mean() > 0.5:
        caveats |= dict.fromkeys(("D", "sd_D"), TODAY_EXTRACTOR_CAVEAT)
    return caveats
