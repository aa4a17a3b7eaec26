"""`write_explanations`: chunking, file formats, interruption and Dask."""

import io
import os
import signal
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import explainers as ex
from explainers.io.writer import to_csv_bytes
from explainers.methods import batch
from explainers.runtime.progress import use_listener
from tests.support.helpers import EXPLAIN_FUNCTIONS, fit_forest, make_mixed_dataset, make_numeric_dataset


@pytest.fixture
def study(monkeypatch):
    monkeypatch.setattr(batch, "CHUNK_CELL_COUNT", 1)  # Forces the minimum chunk size.
    x, y = make_numeric_dataset(2000)
    return ex.Study(fit_forest(x, np.digitize(y, [-1, 1]), 5), x)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_chunked_output_equals_unchunked_result(study, tmp_path, suffix):
    ex.write_explanations(study, path := tmp_path / f"out.{suffix}")
    table = pd.read_parquet(path) if suffix == "parquet" else pd.read_csv(path, float_precision="round_trip")
    for explain in EXPLAIN_FUNCTIONS:
        expected = explain(study).to_frame()
        np.testing.assert_array_equal(table.weight[table.method == expected.method[0]], expected.weight)
    assert table.case.astype(int).is_monotonic_increasing
    assert os.listdir(tmp_path) == [path.name]


def test_categories_and_missing_values_round_trip_through_parquet(tmp_path):
    x, y = make_mixed_dataset()
    ex.write_explanations(ex.Study(None, x, target=y), tmp_path / "out.parquet", ["floor"])
    values = pd.read_parquet(tmp_path / "out.parquet").groupby("feature").value
    assert values.get_group("colour").tolist() == x.colour.tolist()
    np.testing.assert_array_equal(values.get_group("size").astype(float), x["size"])


def test_interrupted_run_preserves_existing_file(study, tmp_path):
    def interrupt(message, fraction):
        if fraction and fraction > 0.5:
            raise KeyboardInterrupt

    (path := tmp_path / "out.csv").write_text("old")
    with use_listener(interrupt), pytest.raises(KeyboardInterrupt):
        ex.write_explanations(study, path)
    assert (os.listdir(tmp_path), path.read_text()) == (["out.csv"], "old")


def test_csv_escapes_spreadsheet_formulas():
    frame = pd.DataFrame({"=name": ["=1+1", "+cmd", "-2+3", "@x", "\tx", " =x", "-1.5", 'a "b", <c>'], "n": -1.0})
    parsed = pd.read_csv(io.BytesIO(to_csv_bytes(frame)))
    assert parsed["'=name"].tolist() == ["'=1+1", "'+cmd", "'-2+3", "'@x", "'\tx", "' =x", "-1.5", 'a "b", <c>']
    assert (parsed.n == -1).all()


@pytest.mark.slow
@pytest.mark.parametrize("kill", [False, True])
def test_dask_output_is_identical_despite_worker_failure(study, kill, tmp_path):
    from distributed import Client, LocalCluster

    class UnpickleCounter:
        """Creates a directory each time the study is unpickled, to count the transfers to workers."""

        def __reduce__(self):
            return tempfile.mkdtemp, ("", "", str(tmp_path))

    study = study.with_metadata(replace(study.metadata, credit=UnpickleCounter()))
    ex.write_explanations(study, expected := io.BytesIO())
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        worker_pids = set(client.run(os.getpid).values())
        pids_to_kill = [min(worker_pids)] * kill

        def kill_worker(message, fraction):
            if pids_to_kill and fraction and fraction > 0.2:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

        with use_listener(kill_worker):
            ex.write_explanations(study, out := io.BytesIO(), scheduler=cluster.scheduler_address)
        assert not pids_to_kill
        assert out.getvalue() == expected.getvalue()
        assert len(os.listdir(tmp_path)) in ((2, 3) if kill else (2,))  # A replacement worker also receives the study.
