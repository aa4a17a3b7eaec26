"""Every model of the gallery renders without an error in every page and view that applies to it."""

import pandas as pd
import pytest
from htmltools import tags
from shiny import module

import limewood
from limewood.app import url_schema
from limewood.app.dashboard import PAGES
from limewood.app.data import page as data
from limewood.app.explain import page as explain
from limewood.app.forest import page as forest
from limewood.app.lab import page as lab
from limewood.app.page import collect_url_keys
from tests.support.gallery import GALLERY, fit_gallery_entry
from tests.support.helpers import make_forest_study, make_mixed_dataset
from tests.support.websocket_client import LOADING_OUTPUT, connect_client

SMALL_SETTINGS_GRID = {"lab.sampling": "equal", "lab.bins": "3"}
DEFAULTS = {key: key.default for key in [url_schema.PAGE, *collect_url_keys(PAGES)]}  # The URL omits these values.
MENUS = {
    "explain": {"explain.view": explain.VIEWS, "explain.side": explain.SIDEBAR_TABS},
    # That view does not use the study.
    "lab": {"lab.view": [view for view in lab.VIEWS if view is not lab.SIMULATION]},
    "forest": {"forest.view": forest.VIEWS},
    "data": {"data.view": data.VIEWS},
}


def iter_outputs(node, conditions=()):
    """Yield the id of each output under `node` but outside any tab, with the `conditions` that display it."""
    attributes = getattr(node, "attrs", {})
    classes = attributes.get("class", "").split()
    if "tab-content" in classes:
        return
    if "data-when" in attributes:
        conditions = (*conditions, attributes["data-when"].split())
    if (
        any(name == "plot" or name.endswith("-output") for name in classes)
        or getattr(node, "name", "") == "shiny-data-frame"
    ):
        yield attributes["id"], conditions
    for child in getattr(node, "children", ()):
        yield from iter_outputs(child, conditions)


def iter_views(study):
    """Yield the URL keys that select each view of `study`, with the outputs of the view and its page."""
    for page in PAGES:
        if not page.is_available(study):
            continue
        page_outputs = dict(iter_outputs(tags.div(page.ui(page.key)).tagify()))
        for key, choices in MENUS[page.key].items():
            for view in choices:
                if view.is_available(study):
                    view_outputs = dict(iter_outputs(tags.div(module.ui(view.ui)(page.key, view.key)).tagify()))
                    yield {"page": page.key, key: view.key}, page_outputs | view_outputs


def render_view(client, conditions_by_output):
    """Make each output visible once its conditions are true, as a browser does, and return their texts by id."""
    client.show_outputs(output for conditions in conditions_by_output.values() for output, _ in conditions)
    texts = client.wait_until_idle()

    def should_show(name):
        return name not in texts and all(
            condition in texts[output].split() for output, condition in conditions_by_output[name]
        )

    while pending := list(filter(should_show, conditions_by_output)):
        client.show_outputs(pending)
        texts = client.wait_until_idle()
    return texts


def collect_errors(study, query):
    """Open every view of `study` with the URL parameters `query`, and return the error messages by output id."""
    errors = {}
    server = limewood.show(study, block=False)
    try:
        with connect_client(server.url, "own", [LOADING_OUTPUT], query) as client:
            for view_keys, view_outputs in iter_views(study):
                client.navigate({key: value for key, value in view_keys.items() if value != DEFAULTS[key]})
                texts = render_view(client, view_outputs)
                errors |= {name: text for name, text in texts.items() if 'class="error-message"' in text}
    finally:
        server.stop()
    assert sum(bool(text) for name, text in texts.items() if name.endswith("plot")) > 10
    return errors


@pytest.mark.slow
@pytest.mark.parametrize("name", GALLERY)
def test_all_views_render_without_error(name, public_data_directory):
    assert (
        collect_errors(fit_gallery_entry(public_data_directory / "tables", name).make_study(), SMALL_SETTINGS_GRID)
        == {}
    )


@pytest.mark.slow
def test_all_views_render_with_indicator_columns():
    """Row 58: LIME's results have one column for the group, and the other methods' have one for each indicator."""
    features, target = make_mixed_dataset()
    table = pd.get_dummies(features.dropna(), drop_first=True)
    labels = target[table.index] > target.median()
    study = make_forest_study(table, labels).with_cases(table[:120], labels[:120])
    assert [group.feature.name for group in study.feature_map.groups] == ["colour"]
    assert collect_errors(study, SMALL_SETTINGS_GRID) == {}


@pytest.mark.slow
def test_collect_errors_detects_invalid_tree_number(public_data_directory):
    errors = collect_errors(
        fit_gallery_entry(public_data_directory / "tables", "bagging").make_study(),
        SMALL_SETTINGS_GRID | {"explain.tree": "9999"},
    )
    assert list(errors) == ["explain-trees-status-message"]
