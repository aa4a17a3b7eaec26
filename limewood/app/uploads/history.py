"""Undo and redo of scan adjustments through the browser's history, with only a revision id in the URL."""

from dataclasses import dataclass, replace

from limewood.app.uploads.scan_list import ScanList, create_id


@dataclass(frozen=True)
class Revision:
    """One change of adjustments: the list `before` and `after` it, and the id of the preceding revision."""

    parent_id: str
    before: ScanList
    after: ScanList


class AdjustmentHistory:
    """A tree of revisions. Each is replayed as a difference, so unrelated edits of the list are not reverted."""

    def __init__(self) -> None:
        self._revisions: dict[str, Revision] = {}

    def add_revision(self, parent_id: str, before: ScanList, after: ScanList) -> str:
        """Record the change from `before` to `after` as a child of `parent_id`, and return the new revision's id."""
        revision_id = create_id()
        self._revisions[revision_id] = Revision(parent_id, before, after)
        return revision_id

    def navigate(self, scan_list: ScanList, current_id: str, target_id: str) -> ScanList:
        """Return `scan_list` after undoing and redoing the revisions between the two ids."""
        current_ancestry = self._get_ancestry(current_id)
        target_ancestry = self._get_ancestry(target_id)
        for id, revision in current_ancestry.items():
            if id not in target_ancestry:
                scan_list = _apply_difference(scan_list, revision.after, revision.before)
        for id, revision in reversed(target_ancestry.items()):
            if id not in current_ancestry:
                scan_list = _apply_difference(scan_list, revision.before, revision.after)
        return scan_list

    def _get_ancestry(self, revision_id: str) -> dict[str, Revision]:
        """Return the revision and its ancestors, newest first. An unknown id has none."""
        ancestry = {}
        while revision := self._revisions.get(revision_id):
            ancestry[revision_id] = revision
            revision_id = revision.parent_id
        return ancestry


def _apply_difference(scan_list: ScanList, old: ScanList, new: ScanList) -> ScanList:
    """Apply to `scan_list` the adjustment fields that differ from `old` to `new`.

    Scans that were removed or replaced since then are skipped.
    """
    scans = []
    for id, scan in scan_list.scans.items():
        if id in new.scans and scan.sha256 == new.scans[id].sha256:
            old_fields = old.scans[id].adjustment.model_dump()
            changes = {name: value for name, value in new.scans[id].adjustment if value != old_fields[name]}
            scans.append(replace(scan, adjustment=scan.adjustment.model_copy(update=changes)))
    land_count = scan_list.land_count if old.land_count == new.land_count else new.land_count
    return replace(scan_list.put_scans(scans), land_count=land_count)
