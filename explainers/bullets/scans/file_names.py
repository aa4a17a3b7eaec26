"""Parse the file names of scans, and make names that every file system accepts."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import PurePosixPath

from explainers.bullets.lands import MAX_LAND_COUNT, MIN_LAND_COUNT
from explainers.core.formatting import normalize_text

PADDING = " _-."
MAX_NAME_BYTES = 200  # File systems allow 255, which leaves space for a numeric suffix.
WORD_START = r"(?<![^\W\d_])"
LAND_WORD = re.compile(rf"(?:{WORD_START}(?i:land|lea)|Land|(?<=[a-z])(?:LAND|LEA))[\W_]*(\d+)")
LAND_LETTER = re.compile(rf"{WORD_START}l[\W_]?(\d+)", re.IGNORECASE)
LAST_NUMBER = re.compile(r"(\d+)(?=\D*$)")
LETTER_AND_NUMBER = re.compile(rf"{WORD_START}([a-z])[\W_]?\d+", re.IGNORECASE)
BULLET_WORD = re.compile(r"bullet[\W_]*$", re.IGNORECASE)
BULLET_NUMBER = re.compile(rf"{WORD_START}(?:bullet|barrel|br|b)[\W_]*\d+$", re.IGNORECASE)
COPY_SUFFIX = re.compile(r"(?:[ _-]+copy(?: \d+)?|[ _]*\(\d+\))+$", re.IGNORECASE)
NON_PORTABLE_TEXT = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$|^__(?=MACOSX)')
WINDOWS_DEVICE_NAME = re.compile(r"^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))", re.IGNORECASE)


@dataclass(frozen=True)
class ParsedName:
    """The stem of a file name, split at its land number. `land` is None if the stem has no valid one."""

    path: PurePosixPath
    prefix: str
    land: int | None
    suffix: str

    @property
    def label(self) -> str:
        """The bullet that the file name states, or an empty string."""
        return self.prefix.strip(PADDING + "(")


def parse_file_names(paths: Sequence[PurePosixPath]) -> list[ParsedName]:
    """Parse the names of files that share a directory. Sibling names decide what a single name leaves ambiguous."""
    base_counts = Counter(COPY_SUFFIX.sub("", path.stem) for path in paths)
    bullet_letter_prefixes = {
        path.stem[: match.start()]
        for path in paths
        for match in LETTER_AND_NUMBER.finditer(path.stem)
        if match[1] not in "Ll" and not LAND_WORD.search(path.stem) and not LAND_LETTER.search(path.stem)
    }

    def find_land_number(stem: str) -> re.Match[str] | None:
        if match := LAND_WORD.search(stem):
            return match
        for match in reversed(list(LAND_LETTER.finditer(stem))):
            # In "Bullet L-1", or in "L-1" beside "M-1", the letter L names the bullet.
            prefix = stem[: match.start()]
            follows_bullet_word = BULLET_WORD.search(prefix) and not match[0][1].isdecimal()
            if not follows_bullet_word and prefix not in bullet_letter_prefixes:
                return match
        # "(1)" marks a copy in "B1-3 (1)", but is the land in a series such as "B1 (1)" to "B1 (6)".
        base = COPY_SUFFIX.sub("", stem)
        base_match = LAST_NUMBER.search(base)
        is_series = base_counts[base] > MIN_LAND_COUNT or base_counts[base] == len(paths) > 1
        if base_match and int(base_match[1]) <= MAX_LAND_COUNT and not is_series and not BULLET_NUMBER.search(base):
            return base_match
        return LAST_NUMBER.search(stem)

    return [_split_name(path, find_land_number(path.stem)) for path in paths]


def _split_name(path: PurePosixPath, match: re.Match[str] | None) -> ParsedName:
    """Split the stem of `path` at `match`, whose first group is the land number."""
    if match is None:
        return ParsedName(path, path.stem, None, "")
    land = int(match[1]) if int(match[1]) <= MAX_LAND_COUNT else None
    return ParsedName(path, path.stem[: match.start()], land, path.stem[match.end() :])


def make_unique_name(name: str, existing_names: Iterable[str], extension: str = "") -> str:
    """Return `name + extension`, with " (2)", " (3)", ... inserted if it is in `existing_names`, ignoring case."""
    existing_keys = set(map(normalize_text, existing_names))
    candidates = chain([f"{name}{extension}"], (f"{name} ({number}){extension}" for number in count(2)))
    return next(candidate for candidate in candidates if normalize_text(candidate) not in existing_keys)


def make_portable_paths(paths: Iterable[Sequence[str]]) -> list[str]:
    """Return a distinct relative POSIX path for each of `paths`, which are sequences of arbitrary components.

    The results are valid, visible and distinct on Windows, macOS and Linux. Equal directories stay equal.
    """
    directories: dict[tuple[str, ...], PurePosixPath] = {(): PurePosixPath()}
    children: dict[PurePosixPath, list[str]] = {}

    def add_child(parent: PurePosixPath, name: str, extension: str = "") -> PurePosixPath:
        truncated = name.encode(errors="replace")[-MAX_NAME_BYTES:].decode(errors="ignore")
        portable = WINDOWS_DEVICE_NAME.sub("_", NON_PORTABLE_TEXT.sub("_", truncated)) or "_"
        siblings = children.setdefault(parent, [])
        siblings.append(make_unique_name(portable, siblings, extension))
        return parent / siblings[-1]

    portable_paths = []
    for *parents, file_name in paths:
        for depth, name in enumerate(parents):
            if (key := tuple(parents[: depth + 1])) not in directories:
                directories[key] = add_child(directories[key[:-1]], name)
        stem, dot, extension = file_name.rpartition(".")
        portable_paths.append(str(add_child(directories[tuple(parents)], stem, dot + extension)))
    return portable_paths
