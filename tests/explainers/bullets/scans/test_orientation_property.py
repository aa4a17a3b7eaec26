"""Random rotations, mirrorings, gaps, data types and land numberings of simulated bullets, under the published forest.

Nothing can tell that a non-match is mirrored or renumbered, so its score is then another draw from the same
distribution. The limit on its rise therefore needs striae and a model under which non-matches score near 0, as the
real ones do.
"""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import explainers as ex
from tests.explainers.bullets.scans.test_orientation import LENGTH, MATCH, get_scores, remove_stripe
from tests.support.scans import FINE_X, make_surface, write_scan


def make_realistic_striae(seed):
    """Return fine striae on broad ones, which give about as many chance matches as real lands do."""
    noise = np.random.default_rng(seed).standard_normal((2, len(FINE_X)))
    fine, broad = gaussian_filter1d(noise[0], 24), gaussian_filter1d(noise[1], 160)
    return 0.6 * fine / fine.std() + broad / broad.std()


def make_bullets(seed):
    """Return the heights of each bullet's lands. A and B match, and C is from another barrel."""
    barrels = {"A": 0, "B": 0, "C": 1}
    return {
        bullet: [
            make_surface(make_realistic_striae([seed, barrel, land]), 10 * index + land, 30 * index, length=LENGTH)
            for land in range(6)
        ]
        for index, (bullet, barrel) in enumerate(barrels.items())
    }


def transform_randomly(heights_by_land, rng, has_gaps, is_shuffled):
    """Rotate, mirror, invert and renumber one bullet's lands, as a whole or one by one, and remove stripes."""
    draw_count = rng.choice([1, 6])
    quarter_turns, mirror_steps, z_signs = (
        np.resize(rng.choice(choices, draw_count), 6) for choices in ([0, 1, 2, 3], [1, -1], [1, 1, -1])
    )
    order = np.roll(np.arange(6)[:: rng.choice([1, -1])], rng.integers(6))
    for land in rng.permutation(6) if is_shuffled else order:
        heights = heights_by_land[land]
        if has_gaps and rng.random() < 0.5:
            heights = remove_stripe(heights, rng.uniform(0, 0.9), rng.uniform(0.02, 0.45))
        yield z_signs[land] * np.rot90(heights[:, :: mirror_steps[land]], quarter_turns[land])


def score_bullets(directory, bullets, rng=None, has_gaps=False, is_shuffled=False):
    """Write and score `bullets`; with `rng`, each is transformed and gets a random data type."""
    for bullet, heights_by_land in bullets.items():
        options = {}
        if rng:
            heights_by_land = transform_randomly(heights_by_land, rng, has_gaps, is_shuffled)
            options = {
                "z_type": rng.choice(list("ILFD")),
                "z_offset": rng.uniform(-50, 50),
                "use_mask": rng.random() < 0.5,
            }
        for index, heights in enumerate(heights_by_land):
            write_scan(directory / bullet / f"L{index + 1}.x3p", heights, **options)
    return get_scores(ex.load_study(directory))


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.slow
@pytest.mark.lowest
def test_match_keeps_its_score_or_has_none_and_non_match_never_rises(hamby, tmp_path, has_gaps):
    """Rows 80 to 83. Missing points add no similarity, so gaps may cost a match some of its score."""
    bullets = make_bullets(seed=has_gaps)
    clean_scores = score_bullets(tmp_path, bullets)
    assert clean_scores[MATCH] > 0.9
    scored_count = 0
    for seed in range(5):
        rng = np.random.default_rng([has_gaps, seed])
        changes = score_bullets(tmp_path, bullets, rng, has_gaps, is_shuffled=seed == 0) - clean_scores
        assert not abs(changes[MATCH]) > (0.2 if has_gaps else 0.03), seed
        assert not (changes.drop(MATCH) > 0.05).any(), seed
        scored_count += changes.notna()[MATCH]
    assert scored_count >= 3
