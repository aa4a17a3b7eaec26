"""The immutable list of uploaded bullets and scans, which owns their adjustments and their truth."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from explainers.bullets.scans.discovery import get_natural_key
from explainers.bullets.scans.file_names import make_unique_name
from explainers.bullets.scans.settings import Adjustment
from explainers.core.errors import InputError
from explainers.core.formatting import normalize_text
from explainers.sources.scans import ScanManifest

DEFAULT_TITLE = "Your scans"
UNASSIGNED = ""  # The `bullet_id` of a scan whose bullet the user has yet to choose.
MAX_NAME_LENGTH = 120


def create_id() -> str:
    """Return a random id of 12 hexadecimal digits for a scan or a bullet."""
    return secrets.token_hex(6)


@dataclass(frozen=True)
class ListedScan:
    """One scan. `sha256` names the stored file, and `error` is the reason why it is unreadable, if it is.

    `inferred_land` is the land number from the file name or, if `is_by_order` is true, from the order of the names.
    """

    file_name: str
    sha256: str
    error: str = ""
    inferred_land: int | None = None
    is_by_order: bool = False
    adjustment: Adjustment = field(default_factory=Adjustment)
    bullet_id: str = UNASSIGNED
    id: str = field(default_factory=create_id)

    @property
    def land(self) -> int | None:
        """The land number from the user's adjustment, or else `inferred_land`."""
        return self.adjustment.land or self.inferred_land


@dataclass(frozen=True)
class ListedBullet:
    """One bullet. `uploaded_name` survives a rename, so that later uploads and truth.csv can still use it.

    `barrel` and `first_land` are its ground truth, as in `BulletOrigin`; they are "" and None if unknown.
    """

    name: str
    uploaded_name: str = ""
    barrel: str = ""
    first_land: int | None = None
    id: str = field(default_factory=create_id)


@dataclass(frozen=True)
class ScanList:
    """The uploaded `bullets` and `scans`, keyed by id. Methods that edit the list return a modified copy.

    `land_count` is the number of lands per bullet, if it is set explicitly. `settings` is the manifest of the first
    uploaded saved study, if any. The list's layout is everything except `land_count` and the scans' adjustments.
    """

    bullets: Mapping[str, ListedBullet] = field(default_factory=dict)
    scans: Mapping[str, ListedScan] = field(default_factory=dict)
    title: str = DEFAULT_TITLE
    land_count: int | None = None
    settings: ScanManifest | None = None

    def get_sorted_bullets(self) -> list[ListedBullet]:
        """Return the bullets in natural order of their names, so that "2" precedes "10"."""
        return sorted(self.bullets.values(), key=lambda bullet: get_natural_key(bullet.name))

    def get_scans(self, bullet_id: str) -> list[ListedScan]:
        """Return the scans of one bullet, or the `UNASSIGNED` ones, by land number."""
        scans = [scan for scan in self.scans.values() if scan.bullet_id == bullet_id]
        return sorted(scans, key=lambda scan: (scan.land is None, scan.land, get_natural_key(scan.file_name)))

    def can_compare(self) -> bool:
        """Return whether at least two bullets have a readable scan."""
        return len({scan.bullet_id for scan in self.scans.values() if not scan.error} - {UNASSIGNED}) > 1

    def has_same_layout(self, other: "ScanList") -> bool:
        """Return whether only adjustments and `land_count` differ, which an open study can apply incrementally."""

        def strip_adjustments(scan_list: ScanList) -> ScanList:
            scans = {id: replace(scan, adjustment=Adjustment()) for id, scan in scan_list.scans.items()}
            return replace(scan_list, scans=scans, land_count=None)

        return strip_adjustments(self) == strip_adjustments(other)

    def put_scans(self, scans: Iterable[ListedScan]) -> "ScanList":
        """Add `scans`, each replacing any scan with the same id."""
        return replace(self, scans={**self.scans, **{scan.id: scan for scan in scans}})

    def put_bullet(self, bullet: ListedBullet) -> "ScanList":
        """Add `bullet`, replacing any bullet with the same id."""
        return replace(self, bullets={**self.bullets, bullet.id: bullet})

    def update_bullet(self, bullet_id: str, **changes: Any) -> "ScanList":
        """Set the `ListedBullet` fields in `changes` on the bullet `bullet_id`, without validating them."""
        return self.put_bullet(replace(self.bullets[bullet_id], **changes))

    def make_bullet_name(self, *candidates: str, reserved_names: Iterable[str] = ()) -> str:
        """Return the first non-empty one of `candidates` that is neither in use nor in `reserved_names`.

        If all are taken, the first gets a numeric suffix. Without a non-empty candidate, the name is "Bullet N".
        """
        existing_names = [*reserved_names, *(bullet.name for bullet in self.bullets.values())]
        names = [name for name in candidates if name]
        names = names or [f"Bullet {number}" for number in range(1, len(existing_names) + 2)]
        unused_names = (name for name in names if make_unique_name(name, existing_names) == name)
        return next(unused_names, make_unique_name(names[0], existing_names))

    def rename_bullet(self, bullet_id: str, name: str) -> "ScanList":
        """Set the bullet's `name`. Raise `InputError` if it is invalid, or another bullet has it."""
        name = normalize_name(name, "A bullet's name")
        other_names = {normalize_text(other.name) for other in self.bullets.values() if other.id != bullet_id}
        if normalize_text(name) in other_names:
            raise InputError(f"Another bullet is already named “{name}”.")
        return self.update_bullet(bullet_id, name=name)

    def rename_scan(self, scan_id: str, file_name: str) -> "ScanList":
        """Set the scan's `file_name`, with the suffix ".x3p". Its land number does not change."""
        stem = normalize_name(file_name.strip().removesuffix(".x3p").removesuffix(".X3P"), "A scan's name")
        return self.put_scans([replace(self.scans[scan_id], file_name=f"{stem}.x3p")])

    def remove_scans(self, scan_ids: Iterable[str]) -> "ScanList":
        removed_ids = set(scan_ids)
        return replace(self, scans={id: scan for id, scan in self.scans.items() if id not in removed_ids})

    def remove_bullet(self, bullet_id: str) -> "ScanList":
        """Remove the bullet and its scans. A list that becomes empty also loses its title and settings."""
        remaining = self.remove_scans(scan.id for scan in self.get_scans(bullet_id))
        bullets = {id: bullet for id, bullet in self.bullets.items() if id != bullet_id}
        return replace(remaining, bullets=bullets) if bullets or remaining.scans else ScanList()

    def move_scans(self, scans: Iterable[ListedScan], bullet_id: str) -> "ScanList":
        """Assign `scans` to the bullet `bullet_id`, adding any that are not in the list yet."""
        return self.put_scans(replace(scan, bullet_id=bullet_id) for scan in scans)

    def merge_bullet(self, bullet_id: str, target_id: str) -> "ScanList":
        """Move all scans of `bullet_id` to `target_id`, and remove the bullet `bullet_id`.

        If only the removed bullet has a `barrel`, its `barrel` and `first_land` are copied to the target.
        """
        bullet = self.bullets[bullet_id]
        merged = self.move_scans(self.get_scans(bullet_id), target_id).remove_bullet(bullet_id)
        if self.bullets[target_id].barrel or not bullet.barrel:
            return merged
        return merged.update_bullet(target_id, barrel=bullet.barrel, first_land=bullet.first_land)

    def replace_scan(self, scan_id: str, new_scan: ListedScan) -> "ScanList":
        """Replace the file of the scan `scan_id` with that of `new_scan`, keeping its id, bullet and land number.

        If the content differs, the other adjustments are those of `new_scan`. Any entry for `new_scan` itself is
        removed.
        """
        scan = self.scans[scan_id]
        adjustment = scan.adjustment
        if new_scan.sha256 != scan.sha256:
            adjustment = new_scan.adjustment.model_copy(update={"land": adjustment.land})
        file_fields = {"file_name": new_scan.file_name, "sha256": new_scan.sha256, "error": new_scan.error}
        return self.remove_scans([new_scan.id]).put_scans([replace(scan, adjustment=adjustment, **file_fields)])  # type: ignore[arg-type]

    def find_only_scan(self, bullet_id: str, land: int | None) -> ListedScan | None:
        """Return the scan with that land number, if the bullet has exactly one."""
        scans = [scan for scan in self.get_scans(bullet_id) if land and scan.land == land]
        return scans[0] if len(scans) == 1 else None

    def renumber_scan(self, scan_id: str, land: int) -> "ScanList":
        """Set the scan's land number. If both its old and new number are unique in the bullet, swap the two scans."""
        scan = self.scans[scan_id]
        lands = [(scan, land)]
        other = self.find_only_scan(scan.bullet_id, land)
        if other and scan.land and self.find_only_scan(scan.bullet_id, scan.land):
            lands.append((other, scan.land))
        return self.put_scans(_set_land(*pair) for pair in lands)


def _set_land(scan: ListedScan, land: int) -> ListedScan:
    """Return `scan` with the number `land`, stored as an adjustment unless the file name already gives it."""
    stated_land = None if land == scan.inferred_land and not scan.is_by_order else land
    return replace(scan, adjustment=scan.adjustment.model_copy(update={"land": stated_land}))


def normalize_name(text: str, subject: str) -> str:
    """Return `text` on one line. Raise InputError, starting with `subject`, if it cannot be a name."""
    name = " ".join(text.split())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError(f"{subject} must have 1 to {MAX_NAME_LENGTH} characters; it has {len(name)}.")
    if "/" in name:
        raise InputError(f"{subject} cannot contain “/”, as “{name}” does.")
    return name
