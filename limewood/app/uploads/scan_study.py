"""Build a study from a list of scans."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from explainers.bullets import hamby
from explainers.bullets.scans.bullet_entries import make_bullet_entries
from explainers.bullets.scans.discovery import ScanFile
from explainers.bullets.scans.file_names import make_portable_paths
from explainers.bullets.scans.ground_truth import BulletOrigin
from explainers.bullets.scans.settings import Adjustments
from explainers.core.errors import InputError
from explainers.sources.scans import SIMULATED_MODEL, ScanStudyLoader, make_directory_manifest
from explainers.sources.source import StudySource
from explainers.studies.metadata import SAVED_STUDY_DIRECTORY
from explainers.studies.study import Study
from limewood.app.uploads.scan_list import UNASSIGNED, ScanList


@dataclass(frozen=True)
class ScanListStudy:
    """A study of a `ScanList`, which stays valid while only the list's adjustments change.

    `paths` maps each scan id to its relative path in `directory`.
    """

    source: StudySource
    directory: Path
    paths: Mapping[str, str]

    @classmethod
    def from_list(cls, scan_list: ScanList, scan_directory: Path, directory: Path) -> "ScanListStudy":
        """Hard-link the assigned scans from `scan_directory` into `directory`. They are measured on first use."""
        scans = [scan for scan in scan_list.scans.values() if scan.bullet_id != UNASSIGNED]
        bullet_names = [scan_list.bullets[scan.bullet_id].name for scan in scans]
        paths = make_portable_paths((name, scan.file_name) for name, scan in zip(bullet_names, scans))
        files = []
        for scan, bullet_name, path in zip(scans, bullet_names, paths):
            (directory / path).parent.mkdir(exist_ok=True)
            os.link(scan_directory / scan.sha256, directory / path)
            files.append(ScanFile(path, bullet_name, scan.inferred_land, scan.is_by_order))
        paths_by_id = {scan.id: path for scan, path in zip(scans, paths)}
        origins = {bullet.name: BulletOrigin(bullet.barrel, bullet.first_land) for bullet in scan_list.bullets.values()}
        settings = scan_list.settings or make_directory_manifest(".")
        manifest_fields = {
            "title": scan_list.title,
            "scans": settings.scans.model_copy(update={"folder": "."}),
            "bullets": make_bullet_entries(files, origins),
            "adjustments": _get_adjustments(scan_list, paths_by_id),
        }
        scan_study = ScanStudyLoader(
            settings.model_copy(update=manifest_fields), directory, arguments=(SAVED_STUDY_DIRECTORY,)
        )

        def load_study(model: str | None) -> Study:
            if not scan_list.can_compare():
                raise InputError(
                    "Two bullets need a readable scan. Add scans on the Data page, under “Your own scans”."
                )
            if settings.model != SIMULATED_MODEL and not hamby.is_installed():
                raise InputError("Scans are scored by rtrees. Fetch the Hamby study first, with the button above.")
            return scan_study.load_study(model)

        return cls(StudySource(load_study), directory, paths_by_id)

    def get_adjustments(self, scan_list: ScanList) -> Adjustments:
        """Return the adjustments in `scan_list`, keyed by each scan's path in this study."""
        return _get_adjustments(scan_list, self.paths)

    def apply_adjustments(self, scan_list: ScanList, adjustments: Adjustments) -> ScanList:
        """Return `scan_list` with its adjustments replaced by `adjustments`, which are keyed by path."""
        scans = [
            replace(scan_list.scans[id], adjustment=adjustments.get_for_scan(path)) for id, path in self.paths.items()
        ]
        return replace(scan_list.put_scans(scans), land_count=adjustments.land_count)


def _get_adjustments(scan_list: ScanList, paths: Mapping[str, str]) -> Adjustments:
    by_path = {path: scan_list.scans[id].adjustment for id, path in paths.items()}
    changed = {path: adjustment for path, adjustment in by_path.items() if adjustment.dump_non_defaults()}
    return Adjustments(land_count=scan_list.land_count, scans=changed)
