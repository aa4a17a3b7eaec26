"""Unpack and check uploaded files, and group their scans into bullets by the rules that apply on disk."""

import hashlib
import re
import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from posixpath import commonpath, normpath

from explainers.bullets.scans.bullet_entries import assign_scans, get_explicit_origins
from explainers.bullets.scans.discovery import ScanFile, check_directory_depth, infer_scan_files, is_hidden, is_scan
from explainers.bullets.scans.file_names import make_unique_name, parse_file_names
from explainers.bullets.scans.ground_truth import TRUTH_FILE, read_truth_file
from explainers.bullets.scans.settings import Adjustments
from explainers.bullets.scans.signatures import check_spacing
from explainers.bullets.scans.x3p import read_uncorrected_scan
from explainers.core.errors import InputError, summarize_error
from explainers.core.limits import MAX_SCAN_COUNT, check_limit
from explainers.core.messages import render_message
from explainers.runtime.progress import report
from explainers.sources.manifest import read_toml
from explainers.sources.scans import ScanManifest
from limewood.app.uploads.scan_list import DEFAULT_TITLE, ListedBullet, ListedScan, create_id

MANIFEST_FILE = "study.toml"
GENERIC_DIRECTORY_NAMES = frozenset({"archive", "data", "download", "files", "lands", "scans", "x3p"})

FilesByPath = dict[PurePosixPath, Path]  # From the uploaded relative path to the file on the server.


@dataclass(frozen=True)
class ImportedBullet:
    """A bullet of an upload and its scans, before they are merged into the list.

    `parent_name` names the parent of the bullet's directory. `is_loose` is true if the scans had no directory.
    """

    bullet: ListedBullet
    scans: list[ListedScan]
    parent_name: str = ""
    is_loose: bool = False


@dataclass(frozen=True)
class ImportedGroup:
    """The bullets of one directory, zip or saved study. `truth_paths` may also refer to bullets already listed."""

    bullets: list[ImportedBullet]
    truth_paths: list[Path]
    title: str = ""
    manifest: ScanManifest | None = None


def import_uploads(
    uploads: Sequence[tuple[str, Path]], staging_directory: Path, reserve_bytes: Callable[[int], None]
) -> list[ImportedGroup]:
    """Return the contents of `uploads`, which are pairs of the browser's relative path and the received file.

    Each scan is moved to `staging_directory`, named by its SHA-256. No uploaded name is used as a path on the server.
    `reserve_bytes` is called with the size of a zip's contents before it is unpacked, and may raise InputError.
    """
    zips = [(_parse_path(name), file) for name, file in uploads if name.lower().endswith(".zip")]
    unzipped_files = _index_files((_parse_path(name), file) for name, file in uploads)
    if not zips and not unzipped_files:
        raise InputError("None of the chosen files is an .x3p file, a zip or truth.csv.")
    try:
        file_sets = [
            *(_unpack_zip(path, file, staging_directory, reserve_bytes) for path, file in zips),
            unzipped_files,
        ]
        check_limit(sum(is_scan(path) for files in file_sets for path in files), "scans", "The upload", MAX_SCAN_COUNT)
        return [group for files in file_sets for group in _import_files(files, staging_directory)]
    except OSError as error:
        raise InputError(f"The files could not be stored: {error.strerror}.") from None


def _parse_path(name: str) -> PurePosixPath:
    """Parse a client-supplied path with either separator, dropping the root and any "." or ".." components."""
    return PurePosixPath(*[part for part in re.split(r"[/\\]", name) if part.strip(". ")])


def _is_study_file(path: PurePosixPath) -> bool:
    return is_scan(path) or (path.name.casefold() in (TRUTH_FILE, MANIFEST_FILE) and not is_hidden(path))


def _index_files(files: Iterable[tuple[PurePosixPath, Path]]) -> FilesByPath:
    """Return the scans, truth files and manifests among `files`. A duplicate path gets a numeric suffix."""
    files_by_path: FilesByPath = {}
    for path, file in files:
        if _is_study_file(path):
            check_directory_depth(path.parent)
            if path in files_by_path:
                path = path.with_name(make_unique_name(path.stem, (other.name for other in files_by_path), path.suffix))
            files_by_path[path] = file
    return files_by_path


def _unpack_zip(
    zip_path: PurePosixPath, file: Path, staging_directory: Path, reserve_bytes: Callable[[int], None]
) -> FilesByPath:
    """Extract the study files of the zip `file`, and return them by path under a directory named after its stem."""
    files = []
    try:
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if _is_study_file(_parse_path(member.filename))]
            if not members:
                raise InputError(f"Nothing in {zip_path.name} is an .x3p file.")
            scan_count = sum(is_scan(_parse_path(member.filename)) for member in members)
            check_limit(scan_count, "scans", zip_path.name, MAX_SCAN_COUNT)
            reserve_bytes(sum(member.file_size for member in members))
            for index, member in enumerate(members):
                report(f"Unpacking {zip_path.name}", index / len(members))
                unpacked_file = staging_directory / create_id()
                with archive.open(member) as source, unpacked_file.open("wb") as destination:
                    shutil.copyfileobj(source, destination)
                files.append((_parse_path(member.filename), unpacked_file))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{zip_path.name} cannot be unpacked: {summarize_error(error)}.") from None
    directory = PurePosixPath(zip_path.stem.lstrip(".") or "Archive")
    return {directory / path: file for path, file in _index_files(files).items()}


def _import_files(files: FilesByPath, staging_directory: Path) -> list[ImportedGroup]:
    """Return a group for each saved study among `files`, and one for any other files."""
    groups = []
    remaining = dict(files)
    for path in [path for path in files if path.name.casefold() == MANIFEST_FILE]:
        content = read_toml(_copy_with_name(files[path], MANIFEST_FILE, staging_directory))
        if "scans" not in content:
            raise InputError(f"{path} describes a table, not scans. Use “Your own table and model”.")
        manifest = ScanManifest.from_content(content, f"In {MANIFEST_FILE}")
        directory = PurePosixPath(normpath(path.parent / manifest.scans.folder.replace("\\", "/")))
        study_files = _get_relative_files(remaining, directory)
        if not any(map(is_scan, study_files)):
            raise InputError(f"The folder {manifest.scans.folder!r} that {MANIFEST_FILE} names is not among the files.")
        groups.append(_import_saved_study(manifest, study_files, staging_directory))
        remaining = {path: file for path, file in remaining.items() if not path.is_relative_to(directory)}
    remaining = {path: file for path, file in remaining.items() if path.name.casefold() != MANIFEST_FILE}
    return [*groups, _import_directory(remaining, staging_directory)] if remaining else groups


def _get_relative_files(files: FilesByPath, directory: PurePosixPath) -> FilesByPath:
    """Return those of `files` that are under `directory`, keyed by their path relative to it."""
    return {path.relative_to(directory): file for path, file in files.items() if path.is_relative_to(directory)}


def _import_saved_study(manifest: ScanManifest, files: FilesByPath, staging_directory: Path) -> ImportedGroup:
    """Import the scans in `files` with the bullets, truth and adjustments that `manifest` specifies."""
    title = manifest.title or DEFAULT_TITLE
    scan_files = assign_scans([str(path) for path in files if is_scan(path)], title, manifest.bullets)
    if missing_names := sorted(set(manifest.adjustments.scans) - {file.name for file in scan_files}):
        raise InputError(f"In {MANIFEST_FILE}, {missing_names[0]} has an adjustment, but is not among the scans.")
    origins = get_explicit_origins(manifest.bullets)
    top_level_files = {path: file for path, file in files.items() if len(path.parts) == 1}
    for path in _stage_truth_files(top_level_files, staging_directory):
        origins |= read_truth_file(path, list(dict.fromkeys(file.bullet for file in scan_files)))
    bullets = [
        ImportedBullet(ListedBullet(name, name, **(vars(origins[name]) if name in origins else {})), scans, title)
        for name, scans in _stage_scans(scan_files, files, manifest.adjustments, staging_directory).items()
    ]
    return ImportedGroup(bullets, [], title, manifest)


def _import_directory(files: FilesByPath, staging_directory: Path) -> ImportedGroup:
    """Import scans without a manifest, inferring bullets and lands from their paths.

    The directory that contains all the scans names the study, or the bullet if there is only one.
    """
    root = PurePosixPath(commonpath([str(path.parent) for path in files if is_scan(path)] or [""]))
    root_names = [name for name in root.parts if name.casefold() not in GENERIC_DIRECTORY_NAMES]
    *_, parent_name, root_name = "", "", *root_names
    relative_files = _get_relative_files(files, root)
    scan_paths = [path for path in relative_files if is_scan(path)]
    scan_files = infer_scan_files([str(path) for path in scan_paths], root_name)
    if not root_name:
        # Loose files of different bullets need not repeat a land number, as with "A_L6.x3p" and "B_L5.x3p".
        unnamed_paths = [PurePosixPath(file.name) for file in scan_files if not file.bullet]
        labels = {str(name.path): name.label for name in parse_file_names(unnamed_paths) if name.land}
        if len(labels) == len(unnamed_paths) and (len(set(labels.values())) == 1 or len(labels) <= 2):
            scan_files = [replace(file, bullet=file.bullet or labels[file.name]) for file in scan_files]
    bullets = [
        ImportedBullet(ListedBullet(name, name), scans, parent_name if name == root_name else root_name, not root_name)
        for name, scans in _stage_scans(scan_files, relative_files, Adjustments(), staging_directory).items()
    ]
    return ImportedGroup(bullets, _stage_truth_files(files, staging_directory), root_name if len(bullets) > 1 else "")


def _stage_scans(
    scan_files: Sequence[ScanFile], files: FilesByPath, adjustments: Adjustments, staging_directory: Path
) -> Mapping[str, list[ListedScan]]:
    """Hash, check and move each scan. Return the scans by bullet name."""
    scans_by_bullet = defaultdict(list)
    for index, scan_file in enumerate(scan_files):
        report("Checking the scans", index / len(scan_files))
        path = PurePosixPath(scan_file.name)
        with files[path].open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        error = _get_read_error(files[path].replace(staging_directory / sha256))
        adjustment = adjustments.get_for_scan(scan_file.name)
        scan = ListedScan(path.name, sha256, error, scan_file.land, scan_file.is_by_order, adjustment)
        scans_by_bullet[scan_file.bullet].append(scan)
    return scans_by_bullet


def _get_read_error(file: Path) -> str:
    """Return the reason why the scan `file` is unusable, or "" if it is valid."""
    try:
        check_spacing(read_uncorrected_scan(file, "The file"))
    except InputError as error:
        return render_message(error, "dashboard")
    return ""


def _stage_truth_files(files: FilesByPath, staging_directory: Path) -> list[Path]:
    """Copy each truth file among `files` into `staging_directory`, and return the paths of the copies."""
    truth_files = [file for path, file in files.items() if path.name.casefold() == TRUTH_FILE]
    return [_copy_with_name(file, TRUTH_FILE, staging_directory) for file in truth_files]


def _copy_with_name(file: Path, name: str, staging_directory: Path) -> Path:
    """Copy `file` to a new directory as `name`, because readers infer the format from it and quote it in errors."""
    directory = staging_directory / create_id()
    directory.mkdir()
    return Path(shutil.copyfile(file, directory / name))
