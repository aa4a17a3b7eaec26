import os
from pathlib import Path

import pytest

from explainers import fetch_hamby, load_study
from tests.support.scans import write_bullets


@pytest.fixture(scope="session", autouse=True)
def home_directory(tmp_path_factory):
    """Redirect downloaded studies and the cache to a temporary directory. Parallel workers share one cache."""
    directory = tmp_path_factory.mktemp("home")
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared_cache_directory = tmp_path_factory.getbasetemp().parent / "cache"
        shared_cache_directory.mkdir(exist_ok=True)
        (directory / "cache").symlink_to(shared_cache_directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIMEWOOD_HOME", str(directory))
        yield directory


@pytest.fixture
def empty_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("LIMEWOOD_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def public_data_directory():
    """The directory with the third-party data in hamby/ and tables/, which is not in the repository."""
    if not (directory := os.environ.get("LIMEWOOD_TEST_DATA")):
        pytest.skip("LIMEWOOD_TEST_DATA does not name a directory with hamby/ and tables/")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def hamby(public_data_directory, home_directory):
    fetch_hamby(public_data_directory / "hamby")
    return load_study("hamby")


@pytest.fixture(scope="session")
def hamby_corrected(hamby):
    return load_study("hamby-corrected")


@pytest.fixture(scope="session")
def bullets(home_directory):
    return load_study("bullets")


@pytest.fixture(scope="session")
def scan_directory(tmp_path_factory):
    """A directory with scans of three simulated bullets. A test that modifies it must work on a copy."""
    return write_bullets(tmp_path_factory.mktemp("scans") / "Case 7")


@pytest.fixture(scope="session")
def scan_study(home_directory, scan_directory):
    return load_study(scan_directory, "simulated")


@pytest.fixture(scope="session")
def toy(home_directory):
    return load_study("toy")


@pytest.fixture(scope="session")
def iris(home_directory):
    return load_study("iris")
