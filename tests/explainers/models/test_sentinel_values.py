"""The hash of sentinel values, which is part of a linear model's hash in reports."""

from explainers.core.hashing import compute_sha256
from explainers.models.training.sentinel_values import SentinelValues


def test_sentinel_values_keep_released_hash():
    sentinels = SentinelValues("size", (9.97e36,), low=-1.0, high=2.0)
    assert compute_sha256(sentinels) == "64ef0ac539517adcc5828458dd72c9530bda25817378e4c3fdd172a31d9e8df5"
