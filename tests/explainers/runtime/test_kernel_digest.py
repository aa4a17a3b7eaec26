"""Row 71: the kernel cache is keyed by the code that a kernel contains, in whichever module that code is."""

import importlib
import os
import subprocess
import sys

import numba
import pytest

from tests.support.helpers import PROJECT_ROOT

CALLEE_SOURCE = """
from explainers.runtime.jit import inline_kernel

OFFSET = 100
FACTOR = 2

@inline_kernel
def scale_value(x):
    return FACTOR * x + 1

@inline_kernel
def negate_value(x):
    return 0 - x

def get_unrelated_value():
    return 7
"""
CALLER_SOURCE = """
from explainers.runtime.jit import compile_kernel
from kernel_package import callee
from kernel_package.callee import OFFSET, scale_value

@compile_kernel()
def compute_total(x):
    return scale_value(x) + callee.negate_value(x) + OFFSET
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that writes the callee's source and imports the kernel as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    package_directory = tmp_path / "kernel_package"
    package_directory.mkdir()

    def unload_package():
        for name in ("kernel_package", "kernel_package.callee", "kernel_package.caller"):
            sys.modules.pop(name, None)

    def import_kernel(callee_source):
        (package_directory / "callee.py").write_text(callee_source)
        if not (package_directory / "caller.py").exists():
            (package_directory / "caller.py").write_text(CALLER_SOURCE)
        unload_package()
        importlib.invalidate_caches()
        return importlib.import_module("kernel_package.caller").compute_total

    yield import_kernel
    unload_package()


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected"),
    [("x + 1", "x + 5", 115), ("FACTOR = 2", "FACTOR = 3", 121), ("= 100", "= 200", 211), ("0 - x", "0 + x", 131)],
    ids=["callee", "callee's constant", "imported constant", "module attribute"],
)
def test_edit_in_another_module_recompiles_kernel(load_kernel, old_text, new_text, expected):
    assert load_kernel(CALLEE_SOURCE)(10) == 111
    assert load_kernel(CALLEE_SOURCE.replace(old_text, new_text))(10) == expected


def test_unrelated_edit_and_new_modification_time_keep_cached_kernel(load_kernel, tmp_path):
    load_kernel(CALLEE_SOURCE)(10)
    os.utime(tmp_path / "kernel_package" / "caller.py", (0, 0))
    kernel = load_kernel(CALLEE_SOURCE.replace("return 7", "return 8"))
    assert kernel(10) == 111
    assert kernel.stats.cache_hits


PRINT_DIGESTS = """
import importlib, pkgutil, explainers
from explainers.runtime.kernel_digest import compute_kernel_digest
for module in pkgutil.walk_packages(explainers.__path__, "explainers."):
    for name, value in vars(importlib.import_module(module.name)).items():
        if hasattr(value, "targetoptions"):
            print(module.name, name, compute_kernel_digest(value))
"""


@pytest.mark.slow
def test_digests_of_all_kernels_are_equal_across_processes():
    first_output, second_output = (
        subprocess.check_output(
            [sys.executable, "-c", PRINT_DIGESTS],
            cwd=PROJECT_ROOT,
            env=os.environ | {"PYTHONHASHSEED": seed},
            text=True,
        )
        for seed in ("1", "2")
    )
    assert "explainers.models.trees.traversal" in first_output
    assert first_output == second_output
