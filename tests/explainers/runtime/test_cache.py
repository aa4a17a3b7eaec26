"""The content-addressed cache in memory and on disk."""

import hashlib
import threading
import time

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.core.hashing import compute_sha256
from explainers.runtime import cache
from explainers.runtime.cache import Cache
from explainers.runtime.progress import Cancelled, use_listener
from explainers.sources.source import get_default_study_name
from tests.support.helpers import (
    EXPLAIN_FUNCTIONS,
    fit_forest,
    make_forest_study,
    make_numeric_dataset,
    run_limewood_process,
)


def compute_arrays(calls):
    calls.append(1)
    return {"values": np.arange(1000.0)}


@pytest.mark.parametrize(
    "corrupt",
    [None, lambda data: data[:200], lambda data: b"", lambda data: data[:4000] + b"\xff" + data[4001:]],
    ids=["intact", "truncated", "empty", "one byte"],
)
def test_corrupt_entry_is_recomputed(empty_home_directory, corrupt):
    calls = []
    Cache(is_persistent=True).get_or_compute(("key",), lambda: compute_arrays(calls), always_persist=True)
    (path,) = (empty_home_directory / "cache").iterdir()
    if corrupt:
        path.write_bytes(corrupt(path.read_bytes()))
    np.testing.assert_array_equal(
        Cache(is_persistent=True).get_or_compute(("key",), lambda: compute_arrays(calls))["values"], np.arange(1000)
    )
    assert len(calls) == 1 + bool(corrupt)


def test_entry_of_another_key_is_rejected(empty_home_directory):
    for key in "ab":
        Cache(is_persistent=True).get_or_compute((key,), lambda key=key: {"key": np.array(key)}, always_persist=True)
    first, second = (empty_home_directory / "cache").iterdir()
    first.write_bytes(second.read_bytes())
    assert [
        str(Cache(is_persistent=True).get_or_compute((key,), lambda key=key: {"key": np.array(key)})["key"])
        for key in "ab"
    ] == [
        "a",
        "b",
    ]


def test_full_or_unwritable_disk_is_tolerated(empty_home_directory, monkeypatch):
    def fail_with_full_disk(file, **arrays):
        file.write(b"part")
        raise OSError(28, "No space left on device")

    empty_home_directory.write_text("a file in place of the directory")
    assert (
        len(
            Cache(is_persistent=True).get_or_compute(("key",), lambda: compute_arrays([]), always_persist=True)[
                "values"
            ]
        )
        == 1000
    )
    empty_home_directory.unlink()
    monkeypatch.setattr(np, "savez", fail_with_full_disk)
    assert (
        len(
            Cache(is_persistent=True).get_or_compute(("key",), lambda: compute_arrays([]), always_persist=True)[
                "values"
            ]
        )
        == 1000
    )
    assert not list((empty_home_directory / "cache").iterdir())


def test_missing_home_directory_is_tolerated(tmp_path, monkeypatch):
    """Row 51: a service account may have no home directory."""

    def raise_unknown_user(_):
        raise KeyError

    for name in ("LIMEWOOD_HOME", "HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pytest.importorskip("pwd"), "getpwuid", raise_unknown_user)
    monkeypatch.chdir(tmp_path)
    assert (
        len(
            Cache(is_persistent=True).get_or_compute(("key",), lambda: compute_arrays([]), always_persist=True)[
                "values"
            ]
        )
        == 1000
    )
    assert get_default_study_name() == "bullets"
    assert not list(tmp_path.iterdir())


def test_memory_and_disk_are_bounded(empty_home_directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_MEMORY_BYTES", 3 * cache.MIN_ENTRY_BYTES)
    monkeypatch.setattr(cache, "MAX_DISK_BYTES", 30_000)
    result_cache, calls = Cache(is_persistent=True), []
    for key in (*range(8), 7, 0):
        result_cache.get_or_compute((key,), lambda: compute_arrays(calls), always_persist=True)
        time.sleep(0.01)  # Entries are pruned by modification time.
    assert len(calls) == 9
    assert len(list((empty_home_directory / "cache").iterdir())) == 3


@pytest.mark.parametrize("size", [3_700, 100_000], ids=["over the limit with its header", "far over the limit"])
def test_result_larger_than_disk_limit_is_not_stored(empty_home_directory, monkeypatch, size):
    """Row 52: an oversized result must not evict the other entries."""
    monkeypatch.setattr(cache, "MAX_DISK_BYTES", 30_000)
    Cache(is_persistent=True).get_or_compute(("small",), lambda: compute_arrays([]), always_persist=True)
    entries = list((empty_home_directory / "cache").iterdir())
    Cache(is_persistent=True).get_or_compute(("large",), lambda: {"values": np.zeros(size)}, always_persist=True)
    assert list((empty_home_directory / "cache").iterdir()) == entries != []


def test_object_arrays_are_not_stored(empty_home_directory):
    Cache(is_persistent=True).get_or_compute(("key",), lambda: {"values": np.array([{}, None])}, always_persist=True)
    assert not empty_home_directory.exists()


@pytest.mark.parametrize("model", ["forest", "logistic"])
@pytest.mark.slow
def test_model_is_retrained_if_its_entry_is_truncated(empty_home_directory, model):
    """Row 51: a corrupt entry of a trained model is replaced."""

    def load_scores():
        cache.SHARED_CACHE.clear()
        return ex.load_study("bullets", model=model).scores

    expected = load_scores()
    entries = list((empty_home_directory / "cache").iterdir())
    for path in entries:
        path.write_bytes(b"")
    np.testing.assert_array_equal(load_scores(), expected)
    assert min(path.stat().st_size for path in entries) > 0


def test_concurrent_threads_compute_key_once():
    result_cache, calls = Cache(), []
    threads = [
        threading.Thread(
            target=result_cache.get_or_compute, args=[("key",), lambda: time.sleep(0.1) or compute_arrays(calls)]
        )
        for _ in range(6)
    ]
    for method_name in ("start", "join"):
        for thread in threads:
            getattr(thread, method_name)()
    assert len(calls) == 1


@pytest.mark.slow
def test_two_processes_share_cache_directory(empty_home_directory):
    outputs = []
    threads = [
        threading.Thread(target=lambda: outputs.append(run_limewood_process("explain", "iris").stdout))
        for _ in range(2)
    ]
    for method_name in ("start", "join"):
        for thread in threads:
            getattr(thread, method_name)()
    assert outputs == [run_limewood_process("explain", "iris").stdout] * 2


@pytest.mark.parametrize("shape", [(), (0, 3), (5, 0), (7,), (70_000, 4)])
def test_hash_is_independent_of_memory_layout(shape):
    values = np.random.default_rng(0).random(shape)
    expected = hashlib.sha256(f"float64{shape}".encode() + values.tobytes()).hexdigest()
    assert compute_sha256(values) == compute_sha256(values.copy(order="F")) == expected


def test_results_are_keyed_by_content():
    x, y = make_numeric_dataset()
    model = fit_forest(x, y)
    before = ex.explain_shap(ex.Study(model, x, x[:3])).weights
    assert not ex.explain_shap(ex.Study(model.fit(x, -y), x, x[:3])).weights.equals(before)
    unweighted, weighted = (
        ex.explain_lime(ex.Study(model, x, x[:3], weights=w)).weights for w in (None, 1 + 9 * (x.x0 > 0))
    )
    assert not unweighted.equals(weighted)


@pytest.mark.parametrize("explain", EXPLAIN_FUNCTIONS)
def test_mutating_result_does_not_change_cache(explain):
    study = make_forest_study(*make_numeric_dataset())
    expected, result = explain(study).to_frame(), explain(study)
    result.to_shap().values[:] = 9
    weights = result.weights
    weights.iloc[:] = 9.0
    pd.testing.assert_frame_equal(explain(study).to_frame(), expected)


def test_private_study_does_not_use_shared_cache(empty_home_directory):
    cache.SHARED_CACHE.clear()
    x, y = make_numeric_dataset()
    for explain in EXPLAIN_FUNCTIONS:
        explain(ex.Study(None, x, target=y, private=True))
    assert not empty_home_directory.exists()
    assert not len(cache.SHARED_CACHE._memory)


def test_cancelled_computation_stops_and_is_not_cached():
    x, y = make_numeric_dataset(3000)
    study, fractions = ex.Study(fit_forest(x, y), x), []

    def cancel_after_start(message, fraction):
        fractions.append(fraction)
        if fraction:
            raise Cancelled

    with use_listener(cancel_after_start), pytest.raises(Cancelled):
        ex.explain_shap(study)
    assert 0 < fractions[-1] < 0.1
    assert len(ex.explain_shap(study)) == 3000
