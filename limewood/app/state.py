"""The state that all cards of one session share: the URL, and the study, case and settings that it selects."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

from shiny import Session, reactive, req

from explainers.bullets.lands import get_land_pairs, has_scans
from explainers.bullets.scans.settings import Adjustments
from explainers.bullets.scans.study_adapter import apply_adjustments
from explainers.cases.counterfactuals import what_if
from explainers.cases.search import get_default_case
from explainers.core.errors import InputError
from explainers.core.formatting import to_text
from explainers.inspection.importance import rank_features
from explainers.methods.lime.settings import LimeSettings
from explainers.methods.request import Request
from explainers.sources.source import StudySource
from explainers.studies.query.evaluator import uses_truth
from explainers.studies.study import Study
from explainers.studies.validation.suspect_features import suspect_features
from limewood.app import url_schema as url
from limewood.app.kit.background import Background
from limewood.app.kit.input_bindings import InputBindings
from limewood.app.kit.jobs import Task
from limewood.app.kit.url_keys import UrlKey
from limewood.app.kit.url_state import UrlState
from limewood.app.uploads.store import UploadSession
from limewood.app.uploads.studies import UploadedStudies
from limewood.app.uploads.workspace import STUDY_KEY_PREFIX
from limewood.app.url_migrations import DEFAULT_SCORE_CLASS, migrate_query

Suspects = dict[str, str]  # The reason why a feature's values are suspect, by feature name.

# All in pixels.
WIDE_LAYOUT_MIN_WIDTH = 1000
TALL_LAYOUT_MIN_HEIGHT = 800
SIDEBAR_WIDTH = 290
WIDE_LAYOUT_MARGIN = 80
NARROW_LAYOUT_MARGIN = 46


@dataclass(frozen=True)
class LoadedStudy:
    """A `study` with the id of the case that it opens on, and its suspect features."""

    study: Study
    default_case: str
    suspects: Suspects


def parse_url_adjustments(text: str) -> Adjustments:
    """Return the scan adjustments in the JSON `text`. Raise InputError if it is invalid."""
    return Adjustments.from_content(text, "In the URL's adjustments")


def load_adjusted_study(source: StudySource, model: str, adjustments: str) -> Study:
    """Return the study of `source` for `model`. In a study of scans, the JSON `adjustments` replace the stored ones."""
    study = source.get_study(model)
    return apply_adjustments(study, parse_url_adjustments(adjustments)) if adjustments and has_scans(study) else study


def open_study(source: StudySource, model: str, adjustments: str = "") -> LoadedStudy:
    """Load a study as `load_adjusted_study` does, and compute what every page needs of it. Call it in a thread."""
    study = load_adjusted_study(source, model, adjustments)
    get_land_pairs(study)  # The first call is slow, so it must not happen on the event loop.
    case = get_default_case(study) if study.scorable_mask.any() else str(study.ids[0])
    return LoadedStudy(study, case, suspect_features(study))


def rank_feature_titles(study: Study) -> dict[str, str]:
    """Return the titles of the features by name, in order of decreasing importance."""
    return {name: study.schema[name].title for name in rank_features(study)}


def select_scorable_cohort(study: Study, condition: str, label: str | None) -> Study:
    """Return `study.where(condition, label=label)`. Raise InputError if none of its cases can be scored."""
    cohort = study.where(condition, label=label)
    cohort.select()
    return cohort


@dataclass(frozen=True)
class Viewport:
    """The size of the browser's window in pixels, divided by the magnification of presenter mode."""

    width: int = 1440
    height: int = 900

    @property
    def is_wide(self) -> bool:
        """Whether the sidebar is beside the content, and not above it."""
        return self.width >= WIDE_LAYOUT_MIN_WIDTH

    @property
    def is_tall(self) -> bool:
        """Whether the Explain page fits the window with three rows of panels."""
        return self.height >= TALL_LAYOUT_MIN_HEIGHT

    @property
    def column_count(self) -> int:
        """The number of columns in a grid of small panels."""
        return 3 if self.is_wide else 2

    def get_content_width(self, fraction: float = 1, sidebar_width: int = SIDEBAR_WIDTH) -> int:
        """Return the inner width, in pixels, of a card that takes `fraction` of the area beside the sidebar.

        In a narrow window, every card has the full width.
        """
        if not self.is_wide:
            return self.width - NARROW_LAYOUT_MARGIN
        return int((self.width - sidebar_width - WIDE_LAYOUT_MARGIN) * fraction)


class State:
    """The reactive state of one `session`, which every page's server function receives.

    Reads are reactive. A read of a value that is still being computed suspends the reader, and one that depends on an
    invalid URL parameter raises InputError.

    Parameters
    ----------
    session : Session
        The root session.
    sources : mapping
        The server's study sources, by the value of the URL key `study`.
    default_study_key : str
        The key in `sources` that applies if the URL names no study.
    page_keys : iterable of UrlKey
        The URL keys that the pages declare.
    uploads : UploadSession
        The session's connection to its browser's uploads.

    Attributes
    ----------
    address : UrlState
        The URL's query parameters.
    controls : InputBindings
        Binds inputs to keys of `address`.
    study, cohort : calc of Study
        All cases, and those of the active cohort. In presenter mode, neither has the truth.
    study_with_truth : calc of Study
        All cases with their truth, even in presenter mode.
    label : calc of str or None
        The selected class; None if the URL names none that the study has.
    feature_titles : Background of dict
        The features' titles by name, the most important first.
    case, edits, settings, viewport : calc
        The selected case's id, its what-if values by feature name, the `LimeSettings` and the `Viewport`.
    """

    def __init__(
        self,
        session: Session,
        sources: Mapping[str, StudySource],
        default_study_key: str,
        page_keys: Iterable[UrlKey],
        uploads: UploadSession,
    ) -> None:
        defaults = {key: key.default for key in (*url.SHARED_KEYS, *page_keys)} | {url.STUDY: default_study_key}
        self.address = UrlState(session, defaults, partial(migrate_query, default_study_key))
        self.controls = InputBindings(self.address)
        self.sources = reactive.value(dict(sources), name="sources")
        self.default_study_key = default_study_key
        self.uploads = uploads
        self.uploaded_studies = UploadedStudies(uploads, self.address)
        self._input = session.input
        self.loaded_study = Background(self._prepare_study)
        self.study_with_truth = reactive.calc(self._get_study_with_truth)
        self.study = reactive.calc(lambda: self._hide_truth_if_presenting(self.study_with_truth()))
        self.cohort_task = Background(self._prepare_cohort)
        self.cohort = reactive.calc(self._get_cohort)
        self.label = reactive.calc(self._get_label)
        self.case = reactive.calc(self._get_case)
        self.edits = reactive.calc(lambda: self.address[url.EDITS])
        self.edit_task = Background(self._prepare_edited_study)
        self._selection = reactive.calc(lambda: self.get_edited_study().select([self.case()]))
        self.settings = reactive.calc(self._get_settings)
        self.viewport = reactive.calc(self._get_viewport)
        self.feature_titles = Background(lambda: partial(rank_feature_titles, self.study()))
        set_resolver = self.address.set_resolver
        set_resolver(url.MODEL, lambda: self.study().metadata.model)
        set_resolver(url.LABEL, lambda: self.study().classes[1] if len(self.study().classes) == 2 else None)
        set_resolver(url.THRESHOLD, lambda: self.study().threshold)
        set_resolver(url.CASE, self.case)
        for name, key in url.LIME_KEYS.items():
            set_resolver(key, partial(self.resolve_lime_setting, name))

    def refresh_sources(self) -> None:
        """Invalidate the readers of `sources`, after a study's files have been downloaded."""
        with reactive.isolate():
            self.sources.set(dict(self.sources()))

    def get_source(self) -> StudySource:
        """Return the source, served or uploaded, of the study that the URL names."""
        key = self.address[url.STUDY]
        if key in self.sources():
            return self.sources()[key]
        if key.startswith(STUDY_KEY_PREFIX):
            return self.uploaded_studies.get_source()
        raise InputError(f"There is no study {key!r} here. Choose one above.")

    def _prepare_study(self) -> Task[LoadedStudy]:
        return partial(open_study, self.get_source(), self.address[url.MODEL], self.get_adjustments_text())

    def get_adjustments_text(self) -> str:
        """Return the scan adjustments as JSON, or an empty string if the study's stored ones apply."""
        if self.uploaded_studies.is_scan_study_open():
            return self.uploaded_studies.get_adjustments().to_json()
        return self.address[url.ADJUSTMENTS]

    def set_adjustments(self, adjustments: Adjustments, url_changes: Mapping[str, str]) -> None:
        """Replace the scan adjustments and apply `url_changes`, as one step of the browser's history."""
        if self.uploaded_studies.is_scan_study_open():
            self.uploaded_studies.set_adjustments(adjustments, url_changes)
        else:
            self.address.go({url.ADJUSTMENTS: adjustments.to_json(), **url_changes})

    def _get_study_with_truth(self) -> Study:
        """Return the loaded study, with the URL's threshold if it uses one. That is clipped to [0, 1] for fractions."""
        study = self.loaded_study().study
        threshold = self.address[url.THRESHOLD]
        if threshold is None or study.threshold in (None, threshold):
            return study
        return study.with_threshold(min(max(threshold, 0), 1) if study.score_total else threshold)

    def _hide_truth_if_presenting(self, study: Study) -> Study:
        return study.without_truth() if self.is_presenting() else study

    def require_view(self, page: str, view: str) -> None:
        """Stop the caller silently unless `view` of `page` is selected.

        Shiny suspends the outputs of a hidden view, but not the effects that fill its controls.
        """
        req(self.address[url.PAGE] == page and self.address.get_text(f"{page}.view") == view)

    def is_presenting(self) -> bool:
        return self.address[url.PRESENT]

    def is_truth_hidden(self) -> bool:
        """Return True in presenter mode, until the presenter reveals the truth."""
        return self.is_presenting() and not self.address[url.REVEAL]

    def revealed_study(self) -> Study:
        """Return the study with its truth, unless `is_truth_hidden`."""
        return self.study() if self.is_truth_hidden() else self.study_with_truth()

    def is_condition_suppressed(self, condition: str) -> bool:
        """Return True if `condition` is to be ignored, because it depends on the truth and presenter mode is on."""
        try:
            return self.is_presenting() and bool(condition) and uses_truth(self.study_with_truth(), condition)
        except InputError:  # The task that applies the condition reports the error.
            return False

    def get_cohort_condition(self) -> str:
        """Return the condition of the active cohort, or an empty string if all cases are used."""
        text = self.address[url.COHORT].strip()
        return "" if self.is_condition_suppressed(text) else text

    def get_condition_label(self) -> str | None:
        """Return the class that `score` means in a condition: the selected one, except in a migrated bookmark."""
        return None if self.address[url.SCORE_CLASS] == DEFAULT_SCORE_CLASS else self.label()

    def _prepare_cohort(self) -> Task[Study]:
        condition = req(self.get_cohort_condition())
        return partial(select_scorable_cohort, self.study_with_truth(), condition, self.get_condition_label())

    def get_cohort_with_truth(self) -> Study:
        """Return the active cohort with its truth, even in presenter mode."""
        return self.cohort_task() if self.get_cohort_condition() else self.study_with_truth()

    def _get_cohort(self) -> Study:
        return self._hide_truth_if_presenting(self.cohort_task()) if self.get_cohort_condition() else self.study()

    def revealed_cohort(self) -> Study:
        """Return the active cohort with its truth, unless `is_truth_hidden`."""
        return self.cohort() if self.is_truth_hidden() else self.get_cohort_with_truth()

    def get_default_case(self) -> str:
        """Return the id of the case that is displayed while the URL names none."""
        if not self.get_cohort_condition():
            return self.loaded_study().default_case
        return str(self.cohort_task().ids[self.cohort_task().scorable_mask.argmax()])

    def get_requested_case(self) -> str:
        """Return the case id in the URL, or else the default one. Unlike `case`, this does not validate it."""
        return self.address[url.CASE] or self.get_default_case()

    def bind_case_input(self, id: str) -> None:
        """Bind the text field `id` to the selected case. It keeps displaying an id that the study lacks."""
        self.controls.bind_text(id, url.CASE, self.get_requested_case)

    def get_suspects(self) -> Suspects:
        """Return the result of `suspect_features`: the reason why a feature's values look invalid, by feature name."""
        return self.loaded_study().suspects

    def _get_label(self) -> str | None:
        study = self.study()
        label = self.address[url.LABEL]
        try:
            return study.get_class_label(study.find_output(label)) if label else None
        except InputError:
            return None

    def get_output_index(self) -> int:
        """Return the index of the model output to display in a view that uses the same class for all rows."""
        return self.study().resolve_output(self.label())

    def _get_case(self) -> str:
        case = self.get_requested_case()
        self.study().select([case])  # This raises InputError if the case is unknown or cannot be scored.
        return case

    def _prepare_edited_study(self) -> Task[Study]:
        changes = {name: value or None for name, value in self.edits().items()}
        return partial(what_if, self.study(), self.case(), changes)

    def get_edited_study(self) -> Study:
        """Return a study that contains the selected case with its what-if edits, if it has any."""
        return self.edit_task() if self.edits() else self.study()

    def request(self, settings: LimeSettings | None = None) -> Request:
        """Return the `Request` for the selected case and class, with any what-if edits and LIME's `settings`."""
        return Request(self.get_edited_study(), self._selection(), self.label(), settings=settings)

    def _get_settings(self) -> LimeSettings:
        """Return LIME's settings. The URL also retains the values of hidden controls, which are ignored."""
        values = LimeSettings.parse_values({name: self.address[key] for name, key in url.LIME_KEYS.items()})
        return LimeSettings.from_mixed_values(**values)

    def resolve_lime_setting(self, name: str) -> str | None:
        """Return the effective value of the `LimeSettings` field `name` as text, or None if it has no effect."""
        settings = self.settings()
        if name not in settings.get_effective_fields():
            return None
        if name == "keep":
            return to_text(settings.get_keep_rate(len(self.study().schema)))
        if name == "kernel_width":
            return to_text(settings.get_kernel_width(len(self.study().schema)))
        return str(settings.sample_count) if name == "samples" else settings.to_text()[name]

    def _get_viewport(self) -> Viewport:
        if "viewport" not in self._input:
            return Viewport()
        width, height = self._input.viewport()
        return Viewport(min(max(int(width), 320), 1900), int(height))

    def has_webgl(self) -> bool:
        """Return True unless the browser has reported that it lacks WebGL."""
        return "webgl" not in self._input or bool(self._input.webgl())
