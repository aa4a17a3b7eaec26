"""A load test: 30 clients change the case or a setting every two seconds, while another runs LIME comparisons."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

import explainers as ex
from benchmarks.browser import make_serve_command, start_server
from benchmarks.timing import TableRow, format_duration
from explainers.methods.lime.settings import BINNED_SAMPLINGS
from tests.support.websocket_client import (
    ADVICE_OUTPUT,
    EXPLAIN_OUTPUTS_WITH_LANDS,
    HEADLINE_OUTPUT,
    RANKING_OUTPUTS,
    connect_client,
)

CLIENT_COUNT = 30
DURATION_SECONDS = 360
INTERVAL_COUNT = 6
PERIOD_SECONDS = 2


def measure_concurrent_sessions() -> Iterator[TableRow]:
    """Report the latency of the clients' changes and the server's memory, for each interval of the run."""
    case_ids = ex.load_study("hamby").select().ids.tolist()
    with start_server(make_serve_command()) as (url, pid):
        with connect_client(url, "hamby") as client:
            client.wait_for_outputs()
        start = time.monotonic()

        def run_explain_session(seed: int) -> list[tuple[float, float]]:
            """Return the start offset and the latency of each change, in seconds."""
            rng = random.Random(seed)
            latencies = []
            phase_seconds = PERIOD_SECONDS * seed / CLIENT_COUNT
            time.sleep(phase_seconds)
            with connect_client(url, "hamby", EXPLAIN_OUTPUTS_WITH_LANDS, {"case": case_ids[seed]}) as client:
                client.wait_for_outputs()
                while True:
                    # Each client keeps its phase. Otherwise those that finish connecting together stay in lockstep.
                    time.sleep((start + phase_seconds - time.monotonic()) % PERIOD_SECONDS)
                    if (now := time.monotonic()) - start >= DURATION_SECONDS:
                        break
                    setting = {
                        "sampling": rng.choice(BINNED_SAMPLINGS),
                        "bins": str(rng.randint(2, 6)),
                        "n_features": str(rng.randint(2, 5)),
                    }
                    outputs = client.wait_for_outputs({"case": rng.choice(case_ids)} if rng.random() < 0.5 else setting)
                    latencies.append((now - start, time.monotonic() - now))
                    assert f"Case {client.url_state['case']} " in outputs[HEADLINE_OUTPUT]
                    assert 'class="error-message' not in "".join(outputs.values())
            return latencies

        def run_lab_session() -> int:
            """Return the number of comparisons run. Each has other settings than the last, so that it is not cached."""
            with connect_client(url, "hamby", RANKING_OUTPUTS, {"page": "lab"}) as client:
                client.wait_for_outputs()
                for comparison_count in range(1000):
                    if time.monotonic() - start > DURATION_SECONDS:
                        break
                    changes = {
                        "lab.n_features": str(1 + comparison_count % 6),
                        "lab.gower_power": ("1", "0.5", "10")[comparison_count // 6 % 3],
                    }
                    client.wait_for_text(ADVICE_OUTPUT, "Recommended", changes)
            return comparison_count

        with ThreadPoolExecutor(CLIENT_COUNT + 1) as pool:
            lab_session = pool.submit(run_lab_session)
            explain_sessions = pool.map(run_explain_session, range(CLIENT_COUNT))
            memory = []
            for _ in range(INTERVAL_COUNT):
                time.sleep(DURATION_SECONDS / INTERVAL_COUNT)
                memory.append(psutil.Process(pid).memory_info().rss / 1e6)
            start_offsets, latencies = np.concatenate(list(explain_sessions)).T
            assert lab_session.result() > 0
    for interval_index, megabytes in enumerate(memory):
        interval_latencies = latencies[start_offsets * INTERVAL_COUNT // DURATION_SECONDS == interval_index]
        quantiles = {
            "Median": format_duration(np.median(interval_latencies)),
            "95th percentile": format_duration(np.quantile(interval_latencies, 0.95)),
        }
        yield {
            "Until second": str((interval_index + 1) * DURATION_SECONDS // INTERVAL_COUNT),
            "Changes": str(len(interval_latencies)),
            **quantiles,
            "Memory": f"{megabytes:.0f} MB",
        }
