"""The warm-up compiles every kernel that the dashboard's first screen needs."""

import subprocess
import sys

from tests.support.helpers import PROJECT_ROOT

SCRIPT = """
import gc

from numba.core.registry import CPUDispatcher

import explainers as ex
from explainers.methods.jit_warmup import warm_up_kernels


def get_loaded_signatures():
    return {
        (kernel.__name__, str(signature))
        for kernel in gc.get_objects()
        if type(kernel) is CPUDispatcher and kernel.py_func.__module__.startswith("explainers")
        for signature in kernel.signatures
        if kernel.__name__ != "route_rows"
    }


warm_up_kernels()
expected = get_loaded_signatures()
study = ex.load_study("iris").with_private_cache()
for explain in (ex.explain_lime, ex.explain_shap, ex.explain_floor):
    explain(study, "5")
assert expected
assert get_loaded_signatures() == expected, get_loaded_signatures() - expected
"""


def test_warm_up_loads_all_kernels_for_single_case():
    """`route_rows` is exempt: other kernels include it, and it is loaded separately only when a forest is fitted."""
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=PROJECT_ROOT, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stderr
