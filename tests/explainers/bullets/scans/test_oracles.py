"""Each processing step equals the output of bulletxtrctr and cmpsR on the real scans."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.bullets.scans.features import FEATURE_NAMES
from explainers.bullets.scans.striae import find_extrema

TOLERANCES = {"rtol": 0, "atol": 1e-8}


@pytest.fixture(scope="module")
def oracle(public_data_directory):
    return cache(lambda name: pd.read_csv(public_data_directory / "oracles" / "scans" / f"{name}.csv"))


@pytest.fixture(scope="module")
def scans(public_data_directory, oracle):
    return {
        (land.set, land.land): ex.read_scan(
            public_data_directory / "scans" / land.set / land.land[:6] / f"{land.land}.x3p"
        )
        for land in oracle("lands").itertuples()
    }


@pytest.fixture(scope="module")
def signatures(scans, oracle):
    return {
        (land.set, land.land): ex.signature(
            scans[land.set, land.land], grooves=land.grooves_used, crosscut_from=land.ylimit
        )
        for land in oracle("lands").itertuples()
    }


def test_crosscuts_and_grooves_match_r(oracle, scans, signatures):
    for land in oracle("lands").itertuples():
        crosscut = signatures[land.set, land.land].crosscut
        assert crosscut == land.row_y, land
        scan = scans[land.set, land.land]
        actual = [*ex.signature(scan, crosscut, "middle").grooves, *ex.signature(scan, crosscut, "rollapply").grooves]
        expected = [land.middle_left, land.middle_right, land.rollapply_left, land.rollapply_right]
        np.testing.assert_allclose(actual, expected, **TOLERANCES)


def test_signatures_match_r(oracle, signatures):
    assert oracle("signatures").groupby(["set", "land"]).ngroups == 34
    for land, points in oracle("signatures").groupby(["set", "land"]):
        np.testing.assert_allclose([signatures[land].x, signatures[land].values], [points.x, points.sig], **TOLERANCES)


def test_extrema_match_r(oracle, signatures):
    for land, peaks in oracle("peaks").groupby(["set", "land"]):
        actual = find_extrema(signatures[land].values, 37)
        expected = peaks.sort_values("extrema")
        assert actual.peak_mask.tolist() == (expected.type == 1).tolist()
        np.testing.assert_allclose(
            [actual.starts, actual.ends, actual.heights], expected[["xmin", "xmax", "heights"]].T, **TOLERANCES
        )


def test_striae_match_r(oracle, signatures):
    for (name, first, second), expected in oracle("striae").groupby(["set", "land1", "land2"]):
        actual = ex.compare_lands(signatures[name, first], signatures[name, second], "today").measurements.striae
        assert actual.match_mask.tolist() == expected.match.tolist()
        np.testing.assert_allclose(
            [actual.starts, actual.ends, actual.heights], expected[["xmin", "xmax", "heights"]].T, **TOLERANCES
        )


@pytest.mark.parametrize(("definition", "prefix"), [("today", ""), ("legacy", "legacy_")])
def test_features_lags_and_cmps_match_r(oracle, signatures, definition, prefix):
    assert len(oracle("pairs")) == 127
    for _, pair in oracle("pairs").iterrows():
        actual = ex.compare_lands(signatures[pair.set, pair.land1], signatures[pair.set, pair.land2], definition)
        assert tuple(actual.features) == FEATURE_NAMES
        np.testing.assert_allclose(
            list(actual.features.values()), [pair[prefix + name] for name in FEATURE_NAMES], **TOLERANCES
        )
        assert (actual.lag, actual.measurements.alignment.length) == (pair.lag, pair.n_rows)
        first, second = (land.profile.x.searchsorted(land.x[0]) for land in (actual.first, actual.second))
        shift = actual.cmps.shift + second - first  # R counts from the start of the profile
        expected = [pair.cmps, pair.cmps_nseg, pair.cmps_pos]
        np.testing.assert_allclose([actual.cmps.count, actual.cmps.segment_count, shift], expected, **TOLERANCES)
