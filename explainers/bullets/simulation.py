"""The built-in "bullets" study: land-pair features sampled from summary statistics of the Hamby reference."""

import json
from collections.abc import Mapping
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from explainers.bullets.lands import DEFAULT_LAND_COUNT
from explainers.core.paths import get_asset_directory
from explainers.models.training.model_spec import ModelSpec
from explainers.runtime.cache import SHARED_CACHE, Arrays
from explainers.studies.metadata import load_builtin_metadata
from explainers.studies.study import Study


class _SimulatedBullet(NamedTuple):
    name: str
    barrel: int
    land_offset: int  # The rotation of its land numbers relative to the barrel's.
    damaged_land: int | None = None


BULLET_SETS = {
    "Set A": (
        _SimulatedBullet("Known 1", barrel=1, land_offset=0),
        _SimulatedBullet("Known 2", barrel=1, land_offset=2),
        _SimulatedBullet("Questioned", barrel=1, land_offset=5, damaged_land=3),
    ),
    "Set B": (
        _SimulatedBullet("Known 1", barrel=2, land_offset=0),
        _SimulatedBullet("Known 2", barrel=2, land_offset=4, damaged_land=5),
        _SimulatedBullet("Questioned", barrel=3, land_offset=0, damaged_land=1),
    ),
}
REFERENCE_ROW_COUNT = 8000
MATCH_ROW_INTERVAL = 8  # One reference row in this many is a match.
SELF_COMPARISON_FEATURES = {"ccf": 1, "rough_cor": 1, "D": 0, "mismatches": 0, "non_cms": 0}


def _sample_features(summary: dict[str, Any], match_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample one feature row per entry of `match_mask` from a Gaussian copula with each class's `summary` quantiles."""
    from scipy.special import ndtr

    rows = np.empty((len(match_mask), len(summary["features"])))
    for class_name, class_mask in (("non_match", ~match_mask), ("match", match_mask)):
        correlation = np.array(summary[class_name]["normal_score_correlation"])
        normal_scores = rng.standard_normal((class_mask.sum(), len(correlation))) @ np.linalg.cholesky(correlation).T
        for index, name in enumerate(summary["features"]):
            quantiles = summary[class_name]["quantiles"][name]
            rows[class_mask, index] = np.interp(ndtr(normal_scores[:, index]), summary["probabilities"], quantiles)
    return rows


def _make_case_table() -> pd.DataFrame:
    """Return every land pair within each of `BULLET_SETS`, with its truth and whether either land is damaged."""
    records = []
    for set_name, bullets in BULLET_SETS.items():
        for first, second in combinations_with_replacement(bullets, 2):
            for land1, land2 in product(range(1, DEFAULT_LAND_COUNT + 1), repeat=2):
                is_aligned = (land1 - first.land_offset - land2 + second.land_offset) % DEFAULT_LAND_COUNT == 0
                is_match = first.barrel == second.barrel and is_aligned
                is_damaged = land1 == first.damaged_land or land2 == second.damaged_land
                records.append((set_name, first.name, second.name, land1, land2, is_match, is_damaged))
    return pd.DataFrame(records, columns=["set", "bullet1", "bullet2", "land1", "land2", "samesource", "damaged"])


def _symmetrize_grids(rows: np.ndarray) -> np.ndarray:
    """Return a copy of `rows` in which each land pair (i, j) with i < j has the features of (j, i).

    `rows` has shape (bullet_count × land_count², feature_count): each bullet against itself, by land1 and then land2.
    """
    grids = rows.reshape(-1, DEFAULT_LAND_COUNT, DEFAULT_LAND_COUNT, rows.shape[1])
    lower_triangle = np.tri(DEFAULT_LAND_COUNT, dtype=bool)[:, :, None]
    return np.where(lower_triangle, grids, grids.transpose(0, 2, 1, 3)).reshape(rows.shape)


def make_bullet_glossary(caveats: Mapping[str, str] | None = None) -> dict[str, dict[str, str]]:
    """Return the glossary of the nine land-pair features, with the `caveats` added by feature name."""
    _, glossary = load_builtin_metadata("bullets")
    for name, caveat in (caveats or {}).items():
        glossary[name]["caveat"] = caveat
    return glossary


def make_bullet_model_spec(model: str) -> ModelSpec:
    """Return a logistic regression if `model` is "logistic", and otherwise a forest of 300 trees."""
    return ModelSpec("logistic") if model == "logistic" else ModelSpec(options={"n_estimators": 300})


def load_simulated_bullets(model: str | None = None, caveats: Mapping[str, str] | None = None) -> Study:
    """Return the simulated study with the built-in `model`. `caveats` are added to the glossary, by feature."""
    metadata, _ = load_builtin_metadata("bullets", model)
    glossary = make_bullet_glossary(caveats)
    summary = json.loads((get_asset_directory("data") / "bullet_feature_summary.json").read_text())
    cases = _make_case_table()
    match_mask = np.arange(REFERENCE_ROW_COUNT) % MATCH_ROW_INTERVAL == 0

    def simulate_features() -> Arrays:
        rng = np.random.default_rng(2)
        return {
            "reference": _sample_features(summary, match_mask, rng),
            "cases": _sample_features(summary, cases.samesource.to_numpy(), rng),
        }

    samples = SHARED_CACHE.get_or_compute(("bullets",), simulate_features, always_persist=True)
    features = summary["features"]
    rows = samples["cases"].copy()
    same_bullet_mask = (cases.bullet1 == cases.bullet2).to_numpy()
    rows[same_bullet_mask] = _symmetrize_grids(rows[same_bullet_mask])
    same_land_mask = same_bullet_mask & (cases.land1 == cases.land2).to_numpy()
    for name, value in SELF_COMPARISON_FEATURES.items():
        rows[same_land_mask, features.index(name)] = value
    rows[cases.pop("damaged").to_numpy()] = np.nan
    cases[features] = rows
    cases.index += 1
    reference = pd.DataFrame(samples["reference"], columns=features, index=range(1, len(match_mask) + 1))
    truth = pd.Series(np.where(cases.samesource, "TRUE", "FALSE"), cases.index).mask(np.isnan(rows[:, 0]))
    target = np.where(match_mask, "TRUE", "FALSE")
    model_spec = make_bullet_model_spec(metadata.model)
    return Study(model_spec, reference, cases, target=target, truth=truth, glossary=glossary, metadata=metadata)
