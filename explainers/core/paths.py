"""The directories of bundled assets, downloaded studies and the cache."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

UNAVAILABLE_DIRECTORY = Path(os.devnull)  # Every read or write below this path fails with OSError.


def get_asset_directory(name: str) -> Path:
    """Return the directory `name`, "data" or "www": beside the package in a checkout, inside it in a wheel."""
    package_directory = Path(__file__).resolve().parents[1]
    wheel_assets = package_directory / "assets"
    return (wheel_assets if wheel_assets.is_dir() else package_directory.parent) / name


def get_studies_directory() -> Path:
    return _get_home_directory(platformdirs.user_data_dir) / "studies"


def get_cache_directory() -> Path:
    return _get_home_directory(platformdirs.user_cache_dir) / "cache"


def _get_home_directory(get_platform_directory: Callable[[str], str]) -> Path:
    """Return `LIMEWOOD_HOME`, or else the platform's directory for Limewood.

    Returns `UNAVAILABLE_DIRECTORY` if the account has no accessible home directory, as is common for services.
    """
    if override := os.environ.get("LIMEWOOD_HOME"):
        return Path(override)
    try:
        directory = Path(get_platform_directory("limewood"))
        with suppress(FileNotFoundError):
            directory.stat()
    except (RuntimeError, OSError):
        return UNAVAILABLE_DIRECTORY
    return UNAVAILABLE_DIRECTORY if directory.parts[0] == "~" else directory
