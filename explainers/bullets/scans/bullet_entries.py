"""The `[[bullets]]` of study.toml: bullet names, land numbers and truth that are stated, not inferred from paths."""

from collections.abc import Iterable, Mapping, Sequence

from pydantic import Field

from explainers.bullets.lands import MAX_LAND_COUNT
from explainers.bullets.scans.discovery import ScanFile, get_sort_key, infer_scan_files
from explainers.bullets.scans.ground_truth import BulletOrigin, is_known_barrel
from explainers.bullets.scans.settings import StrictModel


class ScanEntry(StrictModel):
    """One scan of a bullet. `file` is relative to the scan directory.

    `by_order` is true if `land` is only the rank of the file name within the bullet.
    """

    file: str
    land: int | None = Field(default=None, ge=1, le=MAX_LAND_COUNT)
    by_order: bool = False


class BulletEntry(StrictModel):
    """One bullet and its scans. `barrel` and `first_land` have the same meaning as in truth.csv."""

    name: str = Field(min_length=1)
    barrel: str = ""
    first_land: int | None = Field(default=None, ge=0)
    scans: tuple[ScanEntry, ...] = ()


def assign_scans(paths: Sequence[str], default_bullet: str, entries: Sequence[BulletEntry] = ()) -> list[ScanFile]:
    """Return the bullet and land of each of `paths`, sorted: as `entries` state them, or else as inferred."""
    explicit_files = {
        scan.file: ScanFile(scan.file, entry.name, scan.land, scan.by_order)
        for entry in entries
        for scan in entry.scans
    }
    inferred_files = infer_scan_files(paths, default_bullet)
    return sorted((explicit_files.get(file.name, file) for file in inferred_files), key=get_sort_key)


def get_explicit_origins(entries: Sequence[BulletEntry]) -> dict[str, BulletOrigin]:
    """Return the truth by bullet name, for the `entries` that have a known barrel."""
    return {
        entry.name: BulletOrigin(entry.barrel, entry.first_land) for entry in entries if is_known_barrel(entry.barrel)
    }


def make_bullet_entries(files: Iterable[ScanFile], origins: Mapping[str, BulletOrigin]) -> tuple[BulletEntry, ...]:
    """Return the entries from which `assign_scans` and `get_explicit_origins` reproduce `files` and `origins`."""
    scans_by_bullet: dict[str, list[ScanEntry]] = {}
    for file in files:
        scan = ScanEntry(file=file.name, land=file.land, by_order=file.is_by_order)
        scans_by_bullet.setdefault(file.bullet, []).append(scan)
    return tuple(
        BulletEntry(name=name, scans=tuple(scans), **(vars(origins[name]) if name in origins else {}))
        for name, scans in scans_by_bullet.items()
    )
