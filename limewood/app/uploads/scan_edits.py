"""Apply the actions of the list's controls, and the uploads that they request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from explainers.bullets.lands import MAX_LAND_COUNT
from explainers.core.errors import InputError
from explainers.core.formatting import format_count
from limewood.app.uploads.scan_import import ImportedGroup
from limewood.app.uploads.scan_list import MAX_NAME_LENGTH, ListedBullet, ScanList, normalize_name
from limewood.app.uploads.scan_merge import ScanMerger

NEW_BULLET = "new"  # The value of the "Move to" option that creates a bullet.
STALE_TARGET_MESSAGE = "That bullet or scan is no longer in the list."


@dataclass(frozen=True)
class EditResult:
    """The edited list. `message` describes the change. `bullet_id` is the bullet to select, or "" for no change."""

    scan_list: ScanList
    message: str
    bullet_id: str = ""
    warnings: Sequence[str] = ()


def apply_edit(scan_list: ScanList, action: str, target_id: str, value: str) -> EditResult:
    """Apply `action`, such as "rename_bullet" or "move_scan", to the list or to its bullet or scan `target_id`.

    `value` is the text of the control: a name, a land number or a bullet id. Raise InputError if it is invalid, or if
    the target is no longer in the list.
    """
    if action == "rename_study":
        title = normalize_name(value, "The study's name")
        return EditResult(replace(scan_list, title=title), f"Renamed the study to {title}.")
    if action == "add_bullet":
        bullet = ListedBullet(scan_list.make_bullet_name())
        return EditResult(scan_list.put_bullet(bullet), f"Added {bullet.name}.", bullet.id)
    if target_id in scan_list.bullets:
        return _edit_bullet(scan_list, action, target_id, value)
    if target_id in scan_list.scans:
        return _edit_scan(scan_list, action, target_id, value)
    raise InputError(STALE_TARGET_MESSAGE)


def _edit_bullet(scan_list: ScanList, action: str, bullet_id: str, value: str) -> EditResult:
    name = scan_list.bullets[bullet_id].name
    scan_count = format_count(len(scan_list.get_scans(bullet_id)), "scan")
    match action:
        case "rename_bullet":
            renamed = scan_list.rename_bullet(bullet_id, value)
            return EditResult(renamed, f"Renamed {name} to {renamed.bullets[bullet_id].name}.")
        case "set_barrel":
            barrel = " ".join(value.split())
            if len(barrel) > MAX_NAME_LENGTH:
                raise InputError(f"A barrel's name may have {MAX_NAME_LENGTH} characters; it has {len(barrel)}.")
            return EditResult(scan_list.update_bullet(bullet_id, barrel=barrel), f"Changed the barrel of {name}.")
        case "set_first_land":
            changed = scan_list.update_bullet(bullet_id, first_land=_parse_land(value) if value else None)
            return EditResult(changed, f"Changed which land of {name} the barrel's land 1 made.")
        case "merge_bullet" if value in scan_list.bullets and value != bullet_id:
            message = f"Moved the {scan_count} of {name} to {scan_list.bullets[value].name}."
            return EditResult(scan_list.merge_bullet(bullet_id, value), message, value)
        case "remove_bullet":
            return EditResult(scan_list.remove_bullet(bullet_id), f"Removed {name} and its {scan_count}.")
    raise InputError(STALE_TARGET_MESSAGE)


def _edit_scan(scan_list: ScanList, action: str, scan_id: str, value: str) -> EditResult:
    scan = scan_list.scans[scan_id]
    match action:
        case "rename_scan":
            renamed = scan_list.rename_scan(scan_id, value)
            return EditResult(renamed, f"Renamed {scan.file_name} to {renamed.scans[scan_id].file_name}.")
        case "renumber_scan":
            renumbered = scan_list.renumber_scan(scan_id, _parse_land(value))
            changed_scans = [new for id, new in renumbered.scans.items() if new != scan_list.scans[id]]
            return EditResult(renumbered, " ".join(f"{new.file_name} is now land {new.land}." for new in changed_scans))
        case "remove_scan":
            return EditResult(scan_list.remove_scans([scan_id]), f"Removed {scan.file_name}.")
        case "assign_scan" if old_scan := scan_list.find_only_scan(value, scan.land):
            merger = ScanMerger(scan_list)
            merger.replace_with(old_scan, scan)
            return EditResult(merger.scan_list, merger.describe_changes(), value)
        case "assign_scan" | "move_scan" if value == NEW_BULLET or value in scan_list.bullets:
            bullet = scan_list.bullets.get(value) or ListedBullet(scan_list.make_bullet_name())
            moved = scan_list.put_bullet(bullet).move_scans([scan], bullet.id)
            selected_id = bullet.id if action == "assign_scan" else ""
            return EditResult(moved, f"Moved {scan.file_name} to {bullet.name}.", selected_id)
    raise InputError(STALE_TARGET_MESSAGE)


def _parse_land(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MAX_LAND_COUNT):
        raise InputError(f"A land number must be from 1 to {MAX_LAND_COUNT}; got {text!r}.")
    return int(text)


def apply_upload(scan_list: ScanList, groups: Sequence[ImportedGroup], target: str = "") -> EditResult:
    """Add `groups` to the list.

    `target` is empty to assign the scans by name, "add:ID" to add them to a bullet, "bullet:ID" to replace a
    bullet's scans, or "scan:ID" to replace one scan.
    """
    merger = ScanMerger(scan_list)
    match target.split(":"):
        case [""]:
            merger.add_groups(groups)
        case ["add", id] if id in scan_list.bullets:
            merger.add_to_bullet(id, groups)
        case ["bullet", id] if id in scan_list.bullets:
            merger.replace_bullet(id, groups)
        case ["scan", id] if id in scan_list.scans:
            merger.replace_scan(id, groups)
        case _:
            raise InputError(STALE_TARGET_MESSAGE)
    return EditResult(merger.scan_list, merger.describe_changes(), merger.bullet_id, merger.warnings)
