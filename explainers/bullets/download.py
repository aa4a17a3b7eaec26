"""Download published files, verify their SHA-256 hashes and install them atomically."""

import hashlib
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from explainers.core.atomic_write import TEMPORARY_PREFIX, prune_temporary_files
from explainers.core.errors import InputError, format_list, summarize_error
from explainers.core.messages import Option
from explainers.core.paths import get_studies_directory
from explainers.runtime.progress import report

HOST = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30


class PublishedFile(NamedTuple):
    """The location and expected hash of a file on `HOST`."""

    url_path: str  # owner/repository/commit/path
    sha256: str


def install_files(
    study_name: str,
    files: Mapping[str, PublishedFile],
    source: str | Path | None,
    generated_files: Mapping[str, str] | None = None,
) -> None:
    """Replace the directory of `study_name` with `files` and `generated_files`, whose keys are relative paths.

    `files` are copied from the directory `source`, or downloaded if it is None. `generated_files` holds text content.
    On any failure, `InputError` is raised and the previous installation is unchanged.
    """
    studies_directory = get_studies_directory()
    directory = studies_directory / study_name
    try:
        studies_directory.mkdir(parents=True, exist_ok=True)
        prune_temporary_files(studies_directory, "*")
        with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=studies_directory) as temporary_directory:
            (staging_directory := Path(temporary_directory) / study_name).mkdir()
            for index, (name, published) in enumerate(files.items()):
                report(f"Fetching {name}", index / (len(files) + 1))
                (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
                if source is None:
                    _download_file(published, staging_directory / name, study_name)
                elif not (Path(source) / name).is_file():
                    raise InputError(f"{source} does not contain {name}. Required files: {format_list(files, 3)}.")
                else:
                    shutil.copyfile(Path(source) / name, staging_directory / name)
                    read_verified_bytes(staging_directory / name, published, "Nothing was installed.")
            for name, text in (generated_files or {}).items():
                (staging_directory / name).write_text(text, encoding="utf-8")
            backup = directory.rename(Path(temporary_directory) / "old") if directory.exists() else None
            try:
                staging_directory.rename(directory)
            except OSError:
                if backup:
                    backup.rename(directory)
                raise
    except OSError as error:
        raise InputError(f"Could not write to {studies_directory}: {error.strerror}. Set LIMEWOOD_HOME.") from error


def _download_file(published: PublishedFile, path: Path, study_name: str) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    hint = "Nothing was installed. " + Option(
        python=f"Try again, or use: limewood fetch {study_name} --from DIR",
        cli="Try again, or copy the files to a directory and add --from DIR.",
        dashboard="Try again.",
    )
    try:
        # The hash is verified below, because pooch reports a mismatch as a ValueError like any other.
        pooch.retrieve(f"{HOST}/{quote(published.url_path)}", None, path.name, path.parent, downloader=downloader)
    except (OSError, ValueError) as error:
        raise InputError(f"Could not download {path.name}: {summarize_error(error)}. " + hint) from error
    read_verified_bytes(path, published, hint)


def read_verified_bytes(path: Path, published: PublishedFile, hint: str) -> bytes:
    """Return the content of `path`. Raise `InputError`, ending in `hint`, unless it has the hash of `published`."""
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != published.sha256:
        raise InputError(f"{path.name} is not the published file: its SHA-256 differs. " + hint)
    return data
