"""Check that the pinned requirements agree with pyproject.toml. If these tests fail, run `make pins`."""

import os
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.support.helpers import PROJECT_ROOT

PROJECT = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
DEPENDENCIES = [Requirement(line) for line in PROJECT["dependencies"]]
EXTRAS = [Requirement(line) for name in ("xgboost", "lightgbm") for line in PROJECT["optional-dependencies"][name]]


def get_specified_version(requirement):
    (clause,) = requirement.specifier
    return Version(clause.version)


def get_pinned_versions(requirement, file_name):
    pins = map(Requirement, (PROJECT_ROOT / file_name).read_text().splitlines())
    return [get_specified_version(pin) for pin in pins if pin.name == requirement.name]


@pytest.mark.parametrize("requirement", DEPENDENCIES, ids=str)
def test_default_pins_satisfy_lower_bounds(requirement):
    assert min(get_pinned_versions(requirement, "requirements.txt")) in requirement.specifier


@pytest.mark.parametrize("requirement", [needed for needed in DEPENDENCIES + EXTRAS if not needed.marker], ids=str)
def test_lowest_pins_equal_lower_bounds(requirement):
    lowest = min(get_pinned_versions(requirement, "requirements-lowest.txt"))
    assert lowest in requirement.specifier
    assert lowest.release[:2] == (*get_specified_version(requirement).release, 0)[:2]


NEWEST_PYTHON_BY_PLATFORM = {
    "x86_64-manylinux_2_28": "3.14",
    "aarch64-manylinux_2_28": "3.14",
    "x86_64-pc-windows-msvc": "3.15",
    "aarch64-apple-darwin": "3.15",
    "x86_64-apple-darwin": "3.13",
}


def resolve_pins_from_wheels(platform, python_version):
    options = ["--only-binary", ":all:", "--python-platform", platform, "--python-version", python_version]
    command = [sys.executable, "-m", "uv", "pip", "compile", "requirements.txt", *options]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return subprocess.run(command, cwd=PROJECT_ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_pins_resolve_from_wheels_on_supported_platforms():
    """Row 105: on the oldest and the newest Python that the README names for a platform, nothing is compiled."""
    targets = [*((platform, "3.11") for platform in NEWEST_PYTHON_BY_PLATFORM), *NEWEST_PYTHON_BY_PLATFORM.items()]
    with ThreadPoolExecutor(len(targets)) as executor:  # The time goes into waiting for the package index.
        results = executor.map(lambda target: resolve_pins_from_wheels(*target), targets)
    assert {target: result.stderr for target, result in zip(targets, results) if result.returncode} == {}
