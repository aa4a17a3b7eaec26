"""The pages of the dashboard and the views within them, and the navsets that start each on first display."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from htmltools import Tag, TagChild, tags
from shiny import module, reactive, ui
from shiny.types import SilentException

from explainers.studies.study import Study
from limewood.app.kit.input_bindings import TextGetter
from limewood.app.kit.url_keys import TextKey, UrlKey
from limewood.app.state import State


def _is_always_available(study: Study) -> bool:
    return True


def has_trees(study: Study) -> bool:
    return study.model.has_trees


@dataclass(frozen=True)
class Page:
    """A page of the dashboard, or a view within one.

    Attributes
    ----------
    key : str
        The id of its Shiny module, and the value that selects it in the URL.
    title : str
        The text of its tab.
    ui, server : callable
        Its Shiny module. `server` receives the session's `State`.
    keys : sequence of UrlKey, or mapping
        The URL keys that it declares, named "page.key". A mapping gives the defaults of text keys by name.
    is_available : callable
        Returns whether the page applies to a `Study`. Otherwise its tab is hidden.
    """

    key: str
    title: str
    ui: Callable[[str], TagChild]
    server: Callable[..., Any]
    keys: Sequence[UrlKey] | Mapping[str, str] = ()
    is_available: Callable[[Study], bool] = _is_always_available


def _get_placeholder_id(page: Page) -> str:
    return module.resolve_id(f"{page.key}_placeholder")


def make_nav_panels(pages: Sequence[Page], headings: Mapping[str, str] | None = None) -> list[Any]:
    """Return a navset's panels for `pages`. `headings` holds the menu heading above a page, by its key.

    Only the first panel is filled, because hidden outputs slow the browser down too. `serve_pages` fills the others.
    """
    nav_panels = []
    for page in pages:
        title = tags.span(page.title, {"data-heading": (headings or {}).get(page.key)})
        body = page.ui(page.key) if page is pages[0] else tags.template(id=_get_placeholder_id(page))
        nav_panels.append(ui.nav_panel(title, body, value=page.key))
    return nav_panels


def make_view_menu(id: str, groups: Mapping[str, Sequence[Page]]) -> TagChild:
    """Return the navset `id` as a menu of the views in `groups`, which holds them by heading."""
    views = [view for group in groups.values() for view in group]
    headings = {group[0].key: heading for heading, group in groups.items()}
    return ui.navset_pill(*make_nav_panels(views, headings), id=id)


def make_content_area(*cards: TagChild) -> Tag:
    """Return the column of a view's `cards`, which is beside the sidebar or menu in a wide window."""
    return tags.div(*cards, class_="content-area")


def collect_url_keys(pages: Iterable[Page]) -> list[UrlKey]:
    """Return the URL keys that `pages` declare, in order. A key that several of them share is repeated."""
    keys: list[UrlKey] = []
    for page in pages:
        keys += [TextKey(*item) for item in page.keys.items()] if isinstance(page.keys, Mapping) else page.keys
    return keys


def serve_pages(id: str, key: str, pages: Sequence[Page], state: State) -> TextGetter:
    """Bind the navset `id` to the URL `key`, hide its unavailable `pages`, and return a calc of the selected one's key.

    A page starts when it is first selected. Its server receives `state`.
    """
    unstarted_pages = {page.key: page for page in pages}
    hidden_keys: set[str] = set()

    @reactive.calc
    def unavailable_keys() -> set[str]:
        try:
            return {page.key for page in pages if not page.is_available(state.study())}
        except SilentException:  # No study is loaded yet.
            return set(hidden_keys)

    def get_available_keys() -> list[str]:
        return [page.key for page in pages if page.key not in unavailable_keys()]

    selected_key = state.controls.bind_tabs(id, key, get_available_keys)

    @reactive.effect
    def _update_tab_visibility() -> None:
        for changed_key in hidden_keys ^ unavailable_keys():
            ui.update_nav_panel(id, changed_key, "show" if changed_key in hidden_keys else "hide")
        hidden_keys.symmetric_difference_update(hidden_keys ^ unavailable_keys())

    @reactive.effect(priority=2)
    def _start_selected_page() -> None:
        if page := unstarted_pages.pop(selected_key(), None):
            if page is not pages[0]:
                ui.insert_ui(page.ui(page.key), f"#{_get_placeholder_id(page)}", "beforeBegin", immediate=True)
            with reactive.isolate():
                page.server(page.key, state)

    return selected_key
