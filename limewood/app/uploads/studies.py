"""Connect the uploaded studies of a workspace to one session's URL."""

from collections.abc import Mapping
from contextlib import suppress

from shiny import reactive
from shiny.types import SilentException

from explainers.bullets.scans.settings import Adjustments
from explainers.core.errors import InputError
from explainers.sources.source import StudySource
from limewood.app import url_schema as url
from limewood.app.kit.url_state import BEFORE_OUTPUTS_PRIORITY, UrlState
from limewood.app.uploads.scan_study import ScanListStudy
from limewood.app.uploads.store import UploadSession

# These URL keys refer to cases, bullets and scans by position or by name, which an edit of the list can change.
LAYOUT_KEYS = (url.CASE, url.EDITS, url.BULLET_PAIR, url.SCAN_LAND, url.CASE_SEARCH)


class UploadedStudies:
    """One session's access to its uploaded studies. It keeps the scan adjustments in sync with the URL's revision."""

    def __init__(self, uploads: UploadSession, url_state: UrlState) -> None:
        self._workspace = workspace = uploads.workspace
        self._limits = uploads.limits
        self._url_state = url_state
        with reactive.isolate():
            self._revision_id = url_state[url.REVISION]  # A reload or a stale link does not revert any adjustment.

        @reactive.effect(priority=BEFORE_OUTPUTS_PRIORITY)
        def _navigate_history() -> None:
            if (target_id := url_state[url.REVISION]) != self._revision_id:
                with reactive.isolate():
                    scan_list = workspace.history.navigate(workspace.scan_list(), self._revision_id, target_id)
                self._revision_id = target_id
                workspace.set_scan_list(scan_list, can_undo=False)

        @reactive.effect(priority=BEFORE_OUTPUTS_PRIORITY)
        @reactive.event(workspace.layout_version, ignore_init=True)
        def _reset_layout_keys() -> None:
            if self.is_scan_study_open():
                url_state.go(dict.fromkeys(LAYOUT_KEYS, ""), push_history=False)

        @reactive.effect(priority=BEFORE_OUTPUTS_PRIORITY - 1)
        def _prepare_scan_study() -> None:
            """Rebuild the study only once the user leaves the list, since that measures the scans again."""
            if self.is_scan_study_open() and not workspace.scan_study() and not self._is_list_visible():
                with suppress(InputError):  # "Compare these bullets" reports it.
                    workspace.prepare_scan_study()

    def get_titles(self) -> dict[str, str]:
        """Return the title of each uploaded study, by study key."""
        titles = {}
        if table_study := self._workspace.table_study():
            titles[table_study.key] = table_study.title
        if self._workspace.scan_list().can_compare() or self.is_scan_study_open():
            titles[self._workspace.scan_study_key] = self._workspace.scan_list().title
        return {key: f"{title} (uploaded)" for key, title in titles.items()}

    def is_scan_study_open(self) -> bool:
        self._workspace.discard_count()  # Discarding changes the key.
        return self._url_state[url.STUDY] == self._workspace.scan_study_key

    def get_source(self) -> StudySource:
        """Return the source of the uploaded study that the URL names. Raise InputError if the workspace lacks it."""
        if self.is_scan_study_open():
            return self._get_scan_study().source
        if (table_study := self._workspace.table_study()) and table_study.key == self._url_state[url.STUDY]:
            return table_study.source
        raise InputError(
            "This upload is not available. Only the browser that sent an upload can open it, for up to "
            f"{self._limits.describe_duration()} after its last tab is closed. Upload it again on the Data page."
        )

    def get_adjustments(self) -> Adjustments:
        return self._get_scan_study().get_adjustments(self._workspace.scan_list())

    def set_adjustments(self, adjustments: Adjustments, url_changes: Mapping[str, str]) -> None:
        """Store `adjustments` as a new revision, and apply `url_changes` in the same history entry."""
        with reactive.isolate():
            before = self._workspace.scan_list()
            after = self._get_scan_study().apply_adjustments(before, adjustments)
        self._revision_id = self._workspace.history.add_revision(self._revision_id, before, after)
        self._workspace.set_scan_list(after, can_undo=False)
        self._url_state.go({url.REVISION: self._revision_id, **url_changes})

    def _get_scan_study(self) -> ScanListStudy:
        study = self._workspace.scan_study()
        if study is None:
            raise SilentException
        return study

    def _is_list_visible(self) -> bool:
        return self._url_state[url.PAGE] == "data" and self._url_state[url.DATA_VIEW] == "own_scans"
