"""The shell around the pages: their tabs, the notices, and the selectors for the study, model and class."""

from collections.abc import Mapping, Sequence
from functools import cache
from urllib.parse import parse_qsl, urlencode

import plotly
from htmltools import HTML, Tag, TagChild, tags
from shiny import Inputs, Outputs, Session, module, reactive, render, ui

from explainers.bullets import hamby
from explainers.bullets.scans import examples
from explainers.core.limits import MAX_FILE_BYTES
from explainers.narratives.formatting import DISCLAIMER, format_plot_context
from explainers.sources.source import BUILT_IN_LOADERS, StudySource, get_twin_name
from explainers.studies.metadata import load_builtin_metadata
from limewood import __version__
from limewood.app import url_schema as url
from limewood.app.components.study_variant_switch import get_preserved_view, get_variant_changes
from limewood.app.data.fetch_banner import fetch_banner_server, fetch_banner_ui
from limewood.app.explain.tour import KEYS_RESTORED_AFTER_TOUR
from limewood.app.kit.input_bindings import bind_select_input
from limewood.app.kit.url_state import BEFORE_OUTPUTS_PRIORITY
from limewood.app.layout.cohort_banner import cohort_banner_server, cohort_banner_ui
from limewood.app.page import Page, collect_url_keys, make_nav_panels, serve_pages
from limewood.app.scans.scan_notices import scan_notices_server, scan_notices_ui
from limewood.app.server.access_control import FILE_TOO_LARGE_MESSAGE
from limewood.app.state import State
from limewood.app.status import status_server, status_ui
from limewood.app.uploads.store import SECRET_INPUT, UploadSession
from limewood.app.widgets import conditions, select, when

PLOTLY_FILENAME = f"plotly-{plotly.__version__}.js"
CONNECTION_LOST_MESSAGE = "The connection was lost. Reconnect to return to this view."


def shell_ui(pages: Sequence[Page]) -> Tag:
    """Return the HTML document, with a tab for each of `pages`."""
    head = ui.head_content(
        # Otherwise plotly.js would register with Shiny's AMD loader, and not define the global Plotly.
        tags.script(HTML("define.amd = false;")),
        tags.script({"async": ""}, src=PLOTLY_FILENAME, id="plotly"),
        tags.link(rel="icon", href="www/leaf.svg"),
        *(
            tags.link(rel="stylesheet", href=f"www/{name}.css?{__version__}")
            for name in ("base", "controls", "app", "data", "scan_list")
        ),
        tags.script(src="www/page.js", type="module"),
    )
    notices: list[TagChild] = [
        fetch_banner_ui("fetch"),
        status_ui("loading"),
        ui.output_ui("threshold_error"),
        scan_notices_ui("scan_notices"),
        cohort_banner_ui("cohort"),
    ]
    main = tags.main(
        {"data-max-bytes": MAX_FILE_BYTES, "data-size-error": FILE_TOO_LARGE_MESSAGE},
        tags.h1(tags.img(src="www/leaf.svg", alt=""), "Limewood"),
        ui.navset_underline(*make_nav_panels(pages), id="page", header=tags.div(notices, class_="notices")),
        study_selectors_ui("selectors"),
        tags.div(ui.output_text("plot_context"), hidden=True),
        tags.p(
            tags.span(CONNECTION_LOST_MESSAGE),
            tags.button("Reconnect", type="button", class_="primary"),
            id="connection-lost",
            role="alert",
            hidden=True,
        ),
        tags.div(id=SECRET_INPUT, hidden=True),
        tags.div({"role": "progressbar", "aria-label": "Working"}, id="busy-indicator", hidden=True),
        class_="app-shell",
    )
    indicators = ui.busy_indicators.use(spinners=False, pulse=False, fade=False)  # Each card shows its own progress.
    return ui.page_bootstrap(head, indicators, main, tags.footer(DISCLAIMER), title="Limewood", lang="en")


def shell_server(
    session: Session,
    pages: Sequence[Page],
    sources: Mapping[str, StudySource],
    default_study_key: str,
    uploads: UploadSession,
) -> None:
    """Create the `State` of `session`, and start the shell's modules and the selected one of `pages`."""
    state = State(session, sources, default_study_key, collect_url_keys(pages), uploads)
    study_selectors_server("selectors", state)
    fetch_banner_server("fetch", state)
    cohort_banner_server("cohort", state)
    scan_notices_server("scan_notices", state)
    status_server("loading", state.loaded_study)
    serve_pages("page", url.PAGE, pages, state)

    @session.output(suspend_when_hidden=False)
    @render.text
    def plot_context() -> str:
        """The study, model and class, which www/image_export.js puts under the title of a saved plot."""
        page = state.address[url.PAGE]
        study = state.study()
        has_two_models = page == "forest" and state.address[url.FOREST_VIEW] == "models"
        is_predicted = len(study.classes) > 2 and state.label() is None and page != "forest"
        output_index = 1 if page == "bullets" else state.get_output_index()
        unit = "" if has_two_models else None
        return format_plot_context(study, None if is_predicted else output_index, unit, not has_two_models)

    @render.ui
    def threshold_error() -> Tag | None:
        text = state.address.get_text(url.THRESHOLD)
        if not text or state.address[url.THRESHOLD] is not None:
            return None
        message = f"The threshold must be a number, not {text!r}. The default is used."
        return tags.p(message, class_="error-message", role="alert")


@module.ui
def study_selectors_ui() -> Tag:
    return tags.div(
        when("simulated", tags.span("Simulated data", class_="tag")),
        select("study", "Study"),
        when("models", select("model", "Model")),
        when("classes", select("label", "Class")),
        ui.input_checkbox("present", "Present"),
        class_="study-selectors",
    )


@cache
def _get_built_in_title(name: str) -> str:
    return load_builtin_metadata(name)[0].title


def _get_study_title(key: str, source: StudySource) -> str:
    if key in examples.EXAMPLES:
        return examples.EXAMPLES[key].title
    if key in BUILT_IN_LOADERS:
        return _get_built_in_title(key)
    return source.get_study().metadata.title


@module.server
def study_selectors_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    address = state.address

    @reactive.calc
    def study_choices() -> dict[str, str]:
        titles = {
            key: _get_study_title(key, source)
            for key, source in state.sources().items()
            if key not in examples.EXAMPLES or examples.is_installed()
        }
        if not hamby.is_installed():
            titles |= {key: f"{titles[key]} (not fetched)" for key in hamby.STUDY_NAMES if key in titles}
        titles |= state.uploaded_studies.get_titles()
        return titles if address[url.STUDY] in titles else titles | {address[url.STUDY]: "Choose…"}

    @reactive.calc
    def class_choices() -> dict[str, str]:
        """The class titles by label. With three or more, most views also offer "", for each case's predicted class."""
        study = state.study()
        titles = {name: study.get_class_title(class_index) for class_index, name in enumerate(study.classes)}
        if len(titles) <= 2:
            return titles
        page = address[url.PAGE]
        shows_one_class = page == "forest" or (page == "lab" and address[url.LAB_VIEW] == "logistic")
        return titles if shows_one_class else {"": "predicted"} | titles

    def get_label() -> str:
        default_label = "" if "" in class_choices() else state.study().get_class_label(state.get_output_index())
        return state.label() or default_label or ""

    def get_models() -> tuple[str, ...]:
        return state.study().metadata.models

    adjustments_by_study: dict[str, str] = {}  # Returning to a study restores its scan adjustments.

    def open_study(key: str) -> None:
        adjustments_by_study[address[url.STUDY]] = address[url.ADJUSTMENTS]
        if key == get_twin_name(address[url.STUDY]):
            address.go(get_variant_changes(state))
        else:
            address.go({url.STUDY: key, url.ADJUSTMENTS: adjustments_by_study.get(key, "")})

    def get_study_key() -> str:
        return address[url.STUDY]

    def set_model(model: str) -> None:
        address.go({url.MODEL: model})

    bind_select_input("study", study_choices, get_study_key, open_study)
    bind_select_input("model", get_models, lambda: state.study().metadata.model, set_model, get_study_key)
    bind_select_input("label", class_choices, get_label, lambda text: address.go({url.LABEL: text}), get_study_key)
    is_presenting = state.controls.bind_checkbox("present", url.PRESENT)

    @conditions
    def _get_conditions() -> dict[str, object]:
        is_simulated = state.study().metadata.simulated
        return {"simulated": is_simulated, "models": len(get_models()) > 1, "classes": class_choices()}

    @reactive.effect(priority=BEFORE_OUTPUTS_PRIORITY)
    @reactive.event(is_presenting)
    def _restore_after_presenting() -> None:
        """Save the keys that the tour changes when presenter mode starts, and restore them when it ends.

        They are saved in the URL, so that they survive a reload.
        """
        saved_values = dict(parse_qsl(address[url.BEFORE_PRESENTING], keep_blank_values=True))
        changes = {}
        saved_query = ""
        if is_presenting():
            current_values = [(key, address[key]) for key in (*KEYS_RESTORED_AFTER_TOUR, url.STUDY)]
            saved_query = urlencode(saved_values or current_values)
        elif saved_values.get(url.STUDY) == get_study_key():
            changes = saved_values
        elif saved_values.get(url.STUDY) == get_twin_name(get_study_key()):  # The tour has switched the variant.
            changes = get_preserved_view(state) | saved_values
        address.go({**changes, url.BEFORE_PRESENTING: saved_query}, push_history=False)
