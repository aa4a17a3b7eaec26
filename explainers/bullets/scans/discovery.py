"""Find the scans in a directory, and infer each one's bullet and land from its path."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path, PurePosixPath

from explainers.bullets.lands import MAX_LAND_COUNT, MIN_LAND_COUNT
from explainers.bullets.scans.file_names import PADDING, ParsedName, make_unique_name, parse_file_names
from explainers.core.errors import InputError
from explainers.core.limits import MAX_SCAN_COUNT, check_limit

MAX_DIRECTORY_DEPTH = 32
LAND_DIRECTORY = re.compile(r"(?:land|lea)[\W_]*\d+", re.IGNORECASE)


@dataclass(frozen=True)
class ScanFile:
    """A scan's path relative to the scan directory (`name`), its bullet, and its land number if it has a valid one."""

    name: str
    bullet: str
    land: int | None
    is_by_order: bool = False  # Whether `land` is only the rank of the file name within its bullet.


def is_scan(path: PurePosixPath | Path) -> bool:
    return path.suffix.lower() == ".x3p" and not is_hidden(path)


def is_hidden(path: PurePosixPath | Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def check_directory_depth(directory: PurePosixPath | Path) -> None:
    """Raise InputError if the relative path `directory` has more than `MAX_DIRECTORY_DEPTH` components."""
    if len(directory.parts) > MAX_DIRECTORY_DEPTH:
        raise InputError(
            f"{directory.as_posix()} is nested deeper than the limit of {MAX_DIRECTORY_DEPTH} directories."
        )


def list_scan_paths(directory: Path) -> list[str]:
    """Return the relative path of every x3p file below `directory`. Raises `InputError` above `MAX_SCAN_COUNT`."""
    paths = list(islice(_walk_scans(directory), MAX_SCAN_COUNT + 1))
    check_limit(len(paths), "scans", f"The directory {directory.name}", MAX_SCAN_COUNT)
    return paths


def _walk_scans(root: Path) -> Iterator[str]:
    """Yield the relative path of every scan. Symlinks are followed, except those that lead back to an ancestor."""

    def raise_input_error(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for directory, subdirectories, file_names in os.walk(root, onerror=raise_input_error, followlinks=True):
        relative = Path(directory).relative_to(root)
        check_directory_depth(relative)
        ancestors = [(root / parent).resolve() for parent in (relative, *relative.parents)]
        targets = {name: Path(directory, name).resolve() for name in subdirectories if not is_hidden(Path(name))}
        subdirectories[:] = [
            name for name, target in targets.items() if not any(path.is_relative_to(target) for path in ancestors)
        ]
        yield from ((relative / name).as_posix() for name in file_names if is_scan(Path(name)))


def infer_scan_files(paths: Sequence[str], default_bullet: str) -> list[ScanFile]:
    """Infer the bullet and land of each relative path in `paths`, and sort by them.

    A directory is one bullet, unless its file names distinguish several. Two directories never share a bullet.
    `default_bullet` names the bullet whose scans are in no directory.
    """
    files: list[ScanFile] = []
    bullets: list[str] = []
    for directory, parsed_names in sorted(_parse_by_directory(paths).items()):
        labels = _get_bullet_labels(parsed_names)
        for label in sorted(set(labels)):
            bullets.append(make_unique_name(" ".join([*directory.parts, label]).strip() or default_bullet, bullets))
            files += _number_lands([name for name, other in zip(parsed_names, labels) if other == label], bullets[-1])
    return sorted(files, key=get_sort_key)


def get_sort_key(file: ScanFile) -> tuple[list[str | int], str, int, str]:
    return get_natural_key(file.bullet), file.bullet, file.land or 0, file.name


def get_natural_key(text: str) -> list[str | int]:
    """Return a sort key under which "Bullet 2" precedes "Bullet 10"."""
    return [int(part) if part.isdecimal() else part.casefold() for part in re.split(r"(\d+)", text)]


def _parse_by_directory(scan_paths: Sequence[str]) -> dict[PurePosixPath, list[ParsedName]]:
    """Return the parsed names of `scan_paths` by the directory of their bullet.

    A directory such as "Land 3" that holds one scan is that land of its parent.
    """
    paths_by_directory = defaultdict(list)
    for path in map(PurePosixPath, scan_paths):
        paths_by_directory[path.parent].append(path)
    parsed_names = defaultdict(list)
    for directory, paths in paths_by_directory.items():
        if len(paths) == 1 and LAND_DIRECTORY.fullmatch(directory.name):
            land = parse_file_names([PurePosixPath(f"{directory.name}.x3p")])[0].land
            parsed_names[directory.parent].append(ParsedName(paths[0], "", land, ""))
        else:
            parsed_names[directory] += parse_file_names(paths)
    return parsed_names


def _number_lands(names: list[ParsedName], bullet: str) -> list[ScanFile]:
    """Return a `ScanFile` of `bullet` for each of `names`, with its land number.

    The parsed numbers are used if there are more than half as many distinct valid ones as `names`. Otherwise the one
    number in which the names differ is used, or else their sort order. Zero-based numbers are incremented.
    """
    lands = [name.land for name in names]
    if 2 * len(set(lands) - {None}) <= len(names):
        names = sorted(names, key=lambda name: get_natural_key(name.path.stem))
        lands = _get_differing_numbers(names)
    if not lands:
        return [ScanFile(str(name.path), bullet, rank, True) for rank, name in enumerate(names, 1)]
    if 0 in lands:
        lands = [None if land is None or land == MAX_LAND_COUNT else land + 1 for land in lands]
    return [ScanFile(str(name.path), bullet, land) for name, land in zip(names, lands)]


def _get_differing_numbers(names: list[ParsedName]) -> list[int | None]:
    """Return, for each of `names`, the one number in which they differ.

    The list is empty unless they differ in exactly one number, which is at most `MAX_LAND_COUNT`.
    """
    keys = [get_natural_key(name.path.stem) for name in names]
    differing = [column for column in zip_longest(*keys) if len(set(column)) > 1]
    if len(differing) == 1 and all(isinstance(part, int) and part <= MAX_LAND_COUNT for part in differing[0]):
        return [int(part) for part in differing[0]]
    return []


def _get_bullet_labels(names: list[ParsedName]) -> list[str]:
    """Return a bullet label for each of `names`, which share a directory. All are "" if they belong to one bullet.

    If land numbers repeat, the label is the name without its land number, provided that this gives several bullets of
    several lands each.
    """
    lands = [name.land for name in names if name.land is not None]
    if len(set(lands)) == len(lands):
        return [""] * len(names)

    def count_distinct_lands(labels: list[str]) -> list[int]:
        labelled_lands = {(label, name.land) for label, name in zip(labels, names) if name.land is not None}
        return list(Counter(label for label, _ in labelled_lands).values())

    prefix_labels = [name.label for name in names]
    for labels in (prefix_labels, [(name.prefix + name.suffix).strip(PADDING) for name in names]):
        land_counts = count_distinct_lands(labels)
        if sum(land_counts) == len(lands) and min(land_counts) > 1:
            return labels
    # A duplicate or an unrelated scan does not merge bullets that the names clearly distinguish.
    if sum(land_count >= MIN_LAND_COUNT for land_count in count_distinct_lands(prefix_labels)) > 1:
        return prefix_labels
    return [""] * len(names)
