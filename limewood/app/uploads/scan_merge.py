"""Add imported scans to the list. A readable scan is only replaced on request, and no adjustment is lost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from explainers.bullets.lands import MIN_LAND_COUNT
from explainers.bullets.scans.discovery import infer_scan_files
from explainers.bullets.scans.file_names import make_unique_name, parse_file_names
from explainers.bullets.scans.ground_truth import read_truth_file
from explainers.bullets.scans.settings import ScanSettings
from explainers.core.errors import InputError, format_list
from explainers.core.formatting import format_count, normalize_level, normalize_text
from explainers.core.limits import MAX_SCAN_COUNT, check_limit
from explainers.core.messages import render_message
from explainers.sources.scans import ScanManifest
from limewood.app.uploads.scan_import import ImportedBullet, ImportedGroup
from limewood.app.uploads.scan_list import DEFAULT_TITLE, UNASSIGNED, ListedBullet, ListedScan, ScanList


@dataclass
class ScanMerger:
    """Applies an upload to `scan_list`, and collects a description of the changes.

    `warnings` need the user's attention. `bullet_id` is a bullet that changed, or "".
    """

    scan_list: ScanList
    bullet_id: str = ""
    warnings: list[str] = field(default_factory=list)
    _messages: list[str] = field(default_factory=list)
    _added_counts: Counter[str] = field(default_factory=Counter)
    _broken_names: list[str] = field(default_factory=list)
    _duplicate_count: int = 0

    def describe_changes(self) -> str:
        sentences = list(self._messages)
        if names := [self.scan_list.bullets[id].name for id in self._added_counts]:
            sentences.insert(0, f"Added {format_count(self._added_counts.total(), 'scan')} to {format_list(names)}.")
        if self._duplicate_count:
            sentences.append(f"Skipped {format_count(self._duplicate_count, 'scan')} already in the list.")
        if self._broken_names:
            sentences.append(f"Broken: {format_list(self._broken_names)}.")
        return " ".join(sentences)

    def add_groups(self, groups: Sequence[ImportedGroup]) -> None:
        """Add each imported bullet to the listed bullet that it unambiguously matches, or else as a new bullet."""
        uploaded_bullets = [imported.bullet for group in groups for imported in group.bullets]
        for group in groups:
            previous_bullets = list(self.scan_list.bullets.values())
            if group.title and self.scan_list.title == DEFAULT_TITLE:
                self.scan_list = replace(self.scan_list, title=group.title)
            ids_by_name = {
                imported.bullet.name: self._add_bullet(imported, group, previous_bullets, uploaded_bullets)
                for imported in group.bullets
            }
            ids_by_name = {name: id for name, id in ids_by_name.items() if id != UNASSIGNED}
            for path in group.truth_paths:
                try:
                    self._apply_truth_file(path, ids_by_name)
                except InputError as error:
                    if len(groups) == 1 and not group.bullets:
                        raise
                    self.warnings.append(f"The truth was not read. {render_message(error, 'dashboard')}")
            if group.manifest:
                self._apply_settings(group.manifest)
                self._separate_barrels(set(ids_by_name.values()), previous_bullets, group.title)
        self._check_scan_count()

    def add_to_bullet(self, bullet_id: str, groups: Sequence[ImportedGroup]) -> None:
        """Add all scans of `groups` to one bullet. A land that then has two scans is marked in the list."""
        self._put_into_bullet(bullet_id, _get_scans(groups), conflict_bullet_id=bullet_id)
        self._check_scan_count()

    def replace_bullet(self, bullet_id: str, groups: Sequence[ImportedGroup]) -> None:
        """Make the scans of `groups` the bullet's only ones. Its name, its truth and any identical scan stay."""
        hashes = {scan.sha256 for scan in _get_scans(groups)}
        removed_ids = [scan.id for scan in self.scan_list.get_scans(bullet_id) if scan.sha256 not in hashes]
        self.scan_list = self.scan_list.remove_scans(removed_ids)
        self._messages.append(f"Removed its {format_count(len(removed_ids), 'earlier scan')}.")
        self.add_to_bullet(bullet_id, groups)

    def replace_scan(self, scan_id: str, groups: Sequence[ImportedGroup]) -> None:
        """Replace the file of `scan_id` with the scan in `groups`. Raise InputError unless they hold exactly one."""
        scans = _get_scans(groups)
        if len(scans) != 1:
            raise InputError(f"Choose one .x3p file as the replacement, not {len(scans)}.")
        self.replace_with(self.scan_list.scans[scan_id], scans[0])

    def replace_with(self, old_scan: ListedScan, new_scan: ListedScan) -> None:
        """Replace the file of the listed `old_scan` with that of `new_scan`, and record a message about it."""
        self.scan_list = self.scan_list.replace_scan(old_scan.id, new_scan)
        self.bullet_id = old_scan.bullet_id
        bullet = self.scan_list.bullets.get(old_scan.bullet_id)
        self._messages.append(f"Replaced {old_scan.file_name}{f' of {bullet.name}' if bullet else ''}.")
        if self.scan_list.scans[old_scan.id].adjustment != old_scan.adjustment:
            self._messages.append("The old file's adjustments do not apply to the new one.")

    def _check_scan_count(self) -> None:
        check_limit(len(self.scan_list.scans), "scans", "With this upload, the list", MAX_SCAN_COUNT)

    def _add_bullet(
        self,
        imported: ImportedBullet,
        group: ImportedGroup,
        listed_bullets: list[ListedBullet],
        uploaded_bullets: list[ListedBullet],
    ) -> str:
        """Add the scans of `imported`, and return the id of the bullet that received them, or `UNASSIGNED`.

        The candidates are `listed_bullets`. A new bullet's name differs from those of the other `uploaded_bullets`.
        """
        candidates = [bullet for bullet in listed_bullets if self._has_matching_name(bullet, imported)]
        targets = [bullet for bullet in candidates if self._has_identical_scan(bullet, imported.scans)]
        if not targets and not group.manifest:
            # Among several candidates, a missing land is no evidence: the file may be another bullet's replacement.
            fits = self._has_vacant_lands if len(candidates) == 1 else self._has_broken_copies
            targets = [bullet for bullet in candidates if fits(bullet, imported.scans)]
        if len(targets) == 1:
            self._put_into_bullet(targets[0].id, imported.scans, conflict_bullet_id=UNASSIGNED)
            if imported.bullet.barrel and not targets[0].barrel:
                truth = {"barrel": imported.bullet.barrel, "first_land": imported.bullet.first_land}
                self.scan_list = self.scan_list.update_bullet(targets[0].id, **truth)
            return targets[0].id
        if candidates and not group.manifest and len(imported.scans) < MIN_LAND_COUNT:
            self._put_scans(imported.scans, UNASSIGNED)
            return UNASSIGNED
        name = imported.bullet.name
        sibling_names = [other.name for other in uploaded_bullets if other.id != imported.bullet.id]
        qualified_name = f"{imported.parent_name} {name}".strip()
        unique_name = self.scan_list.make_bullet_name(name, qualified_name, reserved_names=sibling_names)
        self.scan_list = self.scan_list.put_bullet(replace(imported.bullet, name=unique_name))
        self._put_scans(imported.scans, imported.bullet.id)
        return imported.bullet.id

    def _has_matching_name(self, bullet: ListedBullet, imported: ImportedBullet) -> bool:
        """Return whether `imported` is named like `bullet`.

        Scans that name no bullet match every bullet. Scans without a directory also match by the bullet's file names.
        """
        names = ["", bullet.name, bullet.uploaded_name]
        if imported.is_loose:
            paths = [PurePosixPath(scan.file_name) for scan in self.scan_list.get_scans(bullet.id)]
            names += [parsed.label for parsed in parse_file_names(paths)]
        imported_names = [imported.bullet.name, f"{imported.parent_name} {imported.bullet.name}"]
        return not set(map(normalize_text, names)).isdisjoint(map(normalize_text, imported_names))

    def _has_identical_scan(self, bullet: ListedBullet, scans: Sequence[ListedScan]) -> bool:
        """Return whether any readable one of `scans` has the same content hash as a scan of `bullet`."""
        hashes = {scan.sha256 for scan in scans if not scan.error}
        return any(scan.sha256 in hashes for scan in self.scan_list.get_scans(bullet.id))

    def _has_broken_copies(self, bullet: ListedBullet, scans: Sequence[ListedScan]) -> bool:
        """Return whether each of `scans` has the file name of an unreadable scan of `bullet`."""
        broken_names = {scan.file_name for scan in self.scan_list.get_scans(bullet.id) if scan.error}
        return all(scan.file_name in broken_names for scan in scans)

    def _has_vacant_lands(self, bullet: ListedBullet, scans: Sequence[ListedScan]) -> bool:
        """Return whether each of `scans` is a land for which `bullet` has no readable scan."""
        occupied_lands = {scan.land for scan in self.scan_list.get_scans(bullet.id) if not scan.error}
        return all(scan.land and scan.land not in occupied_lands for scan in self._infer_lands(bullet.id, scans))

    def _infer_lands(self, bullet_id: str, scans: Sequence[ListedScan]) -> list[ListedScan]:
        """Return `scans` with lands inferred jointly with the bullet's files, unless that would renumber those."""
        existing_scans = self.scan_list.get_scans(bullet_id)
        existing_names = {scan.file_name for scan in existing_scans}
        if not existing_scans:
            return list(scans)
        files = infer_scan_files(list({*existing_names, *(scan.file_name for scan in scans)}), "")
        lands = {file.name: file.land for file in files if not file.is_by_order or file.name in existing_names}
        is_consistent = all(lands[scan.file_name] == scan.inferred_land for scan in existing_scans)
        numbered_scans = []
        for scan in scans:
            land = None if scan.is_by_order else scan.inferred_land
            if is_consistent and not any(other.file_name == scan.file_name for other in scans if other is not scan):
                land = lands.get(scan.file_name)
            numbered_scans.append(replace(scan, inferred_land=land, is_by_order=False))
        return numbered_scans

    def _put_into_bullet(self, bullet_id: str, scans: Sequence[ListedScan], conflict_bullet_id: str) -> None:
        """Add `scans` to the bullet, skipping duplicates and replacing unreadable scans of the same land.

        A scan whose land already has a readable scan is assigned to `conflict_bullet_id`.
        """
        existing_scans = self.scan_list.get_scans(bullet_id)
        for scan in self._infer_lands(bullet_id, scans):
            identical_scans = [other for other in existing_scans if other.sha256 == scan.sha256]
            same_land_scans = [other for other in existing_scans if scan.land and other.land == scan.land]
            if identical_scans and (not scan.error or identical_scans[0] in same_land_scans):
                self._duplicate_count += 1
                if not identical_scans[0].adjustment.dump_non_defaults():
                    self.scan_list = self.scan_list.put_scans([replace(identical_scans[0], adjustment=scan.adjustment)])
            elif same_land_scans and all(other.error for other in same_land_scans):
                self.replace_with(same_land_scans[0], scan)
                existing_scans = self.scan_list.get_scans(bullet_id)
            else:
                self._put_scans([scan], conflict_bullet_id if same_land_scans else bullet_id)

    def _put_scans(self, scans: Sequence[ListedScan], bullet_id: str) -> None:
        """Add `scans` to `bullet_id`, which may be `UNASSIGNED`, and record them for `describe_changes`."""
        self.scan_list = self.scan_list.move_scans(scans, bullet_id)
        if bullet_id == UNASSIGNED:
            self._messages.append(f"Choose the bullet of {format_list(scan.file_name for scan in scans)}.")
        else:
            self._added_counts[bullet_id] += len(scans)
            self._broken_names += [
                f"{scan.file_name} of {self.scan_list.bullets[bullet_id].name}" for scan in scans if scan.error
            ]
            self.bullet_id = self.bullet_id or bullet_id

    def _apply_truth_file(self, path: Path, group_ids_by_name: dict[str, str]) -> None:
        """Set the bullets' barrels from the truth file at `path`.

        A name is looked up in `group_ids_by_name`, the bullets uploaded with the file, and then among the current and
        uploaded names of the listed bullets.
        """
        bullets = self.scan_list.bullets
        uploaded_name_counts = Counter(bullet.uploaded_name for bullet in bullets.values())
        aliases = {bullet.uploaded_name: bullet.name for bullet in bullets.values()}
        aliases = {alias: name for alias, name in aliases.items() if uploaded_name_counts[alias] == 1}
        if not bullets:
            raise InputError(f"Add the bullets before {path.name}, which refers to them by name.")
        ids_by_name = {bullet.name: id for id, bullet in bullets.items()} | group_ids_by_name
        origins = read_truth_file(path, list(ids_by_name), aliases)
        for name, origin in origins.items():
            self.scan_list = self.scan_list.update_bullet(ids_by_name[name], **vars(origin))
        self._messages.append(f"Read the barrels of {format_count(len(origins), 'bullet')} from {path.name}.")

    def _apply_settings(self, manifest: ScanManifest) -> None:
        """Adopt the settings of `manifest` if the list has none. Otherwise warn about any that differ."""
        settings = self.scan_list.settings or manifest
        land_count = self.scan_list.land_count or manifest.adjustments.land_count
        self.scan_list = replace(self.scan_list, settings=settings, land_count=land_count)
        values = {
            name: (getattr(settings.scans, name), getattr(manifest.scans, name)) for name in ScanSettings.model_fields
        }
        values |= {"model": (settings.model, manifest.model), "threshold": (settings.threshold, manifest.threshold)}
        values["land_count"] = (land_count, manifest.adjustments.land_count or land_count)
        if conflicts := [
            f"{name} is {current}, not {new}" for name, (current, new) in values.items() if current != new
        ]:
            self.warnings.append(f"The list keeps its own settings: {'; '.join(conflicts)}.")

    def _separate_barrels(self, group_ids: set[str], previous_bullets: list[ListedBullet], title: str) -> None:
        """Append the study's `title` to each barrel name of `group_ids` that `previous_bullets` also use.

        Studies without a common bullet may use one name for different barrels, which would imply a false match.
        """
        if any(bullet.id in group_ids for bullet in previous_bullets):
            return
        previous_barrels = {normalize_level(bullet.barrel) for bullet in previous_bullets if bullet.barrel}
        bullets = [self.scan_list.bullets[id] for id in group_ids]
        if not previous_barrels.isdisjoint(normalize_level(bullet.barrel) for bullet in bullets):
            suffix = make_unique_name(title, [bullet.barrel.partition(" of ")[2] for bullet in previous_bullets])
            for bullet in bullets:
                if normalize_level(bullet.barrel) in previous_barrels:
                    self.scan_list = self.scan_list.update_bullet(bullet.id, barrel=f"{bullet.barrel} of {suffix}")
            self.warnings.append(
                f"Both studies use the same barrel names, so the new ones end in “of {suffix}”. "
                "If they are the same barrels, remove that ending."
            )


def _get_scans(groups: Sequence[ImportedGroup]) -> list[ListedScan]:
    """Return the scans of all bullets in `groups`. Raise InputError if there are none."""
    scans = [scan for group in groups for imported in group.bullets for scan in imported.scans]
    if not scans:
        raise InputError("None of the chosen files is an .x3p file.")
    return scans
