"""Row 51: a corrupt or unwritable kernel cache only causes recompilation."""

import importlib.util
import inspect
import os
import shutil
import sys

import numba
import pytest
from numba.core import caching

from explainers.runtime import jit
from explainers.runtime.progress import use_listener
from tests.support.helpers import PROJECT_ROOT, run_limewood_process

KERNEL_SOURCE = """
from explainers.runtime.jit import compile_kernel

@compile_kernel()
def double(x):
    return 2 * x
"""


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    """Return a function that imports the kernel as a new process would."""
    path = tmp_path / "doubling.py"
    path.write_text(KERNEL_SOURCE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def import_kernel():
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        return module.double

    return import_kernel


def flip_middle_byte(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 0xFF]) + data[middle + 1 :]


CORRUPTIONS = {"empty": lambda data: b"", "truncated": lambda data: data[:-20], "one byte": flip_middle_byte}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_corrupt_cached_kernel_is_recompiled(load_kernel, tmp_path, suffix, corruption):
    load_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    for was_cached in (False, True):
        kernel = load_kernel()
        assert kernel(21) == 42
        assert bool(kernel.stats.cache_hits) == was_cached


def test_full_disk_is_tolerated(load_kernel, monkeypatch):
    def fail_with_full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", fail_with_full_disk)
    assert load_kernel()(21) == 42


@pytest.mark.parametrize("text", ["cache=True", "numba.core"])
def test_other_modules_use_neither_default_cache_nor_private_api(text):
    sources = [path for path in (PROJECT_ROOT / "explainers").rglob("*.py") if path.name != "jit.py"]
    assert [path.name for path in sources if text in path.read_text(encoding="utf-8")] == []


def test_private_numba_api_is_unchanged(load_kernel):
    """numba would silently ignore an override or an assignment whose target it has renamed."""
    function = load_kernel().py_func
    assert isinstance(numba.njit(function)._cache, caching.NullCache)
    assert hasattr(caching.FunctionCache(function)._cache_file, "_source_stamp")
    assert caching.FunctionCache._impl_class is caching.CompileResultCacheImpl
    for subclass in (jit.KernelCache, jit.ChecksummedCacheImpl, jit.CompilationListener):
        for name, method in vars(subclass).items():
            if inspect.isfunction(method) and name != "__init__":
                overridden = getattr(subclass.__base__, name)
                assert len(inspect.signature(overridden).parameters) == len(inspect.signature(method).parameters)


def test_compilation_is_reported_as_progress(load_kernel):
    messages = []
    with use_listener(lambda message, fraction: messages.append(message)):
        load_kernel()(1)
    assert "Compiling" in messages[0]


@pytest.mark.slow
def test_command_runs_without_writable_directory(tmp_path):
    """A file blocks each cache directory, because permissions do not apply to root."""
    for name in ("explainers", "limewood", "data"):
        shutil.copytree(PROJECT_ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(tmp_path.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    arguments = ["explain", "iris", "--case", 5, "--method", "floor"]
    environment = {"HOME": str(tmp_path / "home"), "PATH": os.environ["PATH"]}
    assert (
        run_limewood_process(*arguments, cwd=tmp_path, env=environment).stdout
        == run_limewood_process(*arguments).stdout
    )
