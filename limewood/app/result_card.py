"""The result card: one background task, with its status, plots, notes and downloads."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from htmltools import Tag, TagChild
from plotly.graph_objects import Figure
from shiny import render, ui

from limewood.app.kit.background import Background
from limewood.app.kit.downloads import make_csv_link, render_download
from limewood.app.kit.jobs import Task
from limewood.app.kit.plot import Plot, output_plot, render_plot
from limewood.app.status import status_server, status_ui
from limewood.markup.blocks import card, render_tile

T = TypeVar("T")


class CardContent(Generic[T]):
    """What a card's task returns: its `result`, for other code to read, and the values of its `outputs` by id.

    A plot's value is a Plotly figure, a `Plot` or None. A figure is serialized here, in the task's thread. A download's
    value is a DataFrame, or a function that builds one only when the user requests the file.
    """

    def __init__(self, result: T, /, **outputs: Any) -> None:
        self.result = result
        self.outputs = {id: Plot.of(value) if isinstance(value, Figure) else value for id, value in outputs.items()}


CardTask = Task[CardContent[T]]


def make_plot_tile(id: str, title: TagChild, hint: str, label: str) -> Tag:
    """Return a part of a card with a `title`, a `hint` on how to read it, and `output_plot(id, label)`."""
    return render_tile(title, hint, output_plot(id, label))


def make_result_card(title: TagChild, *body: TagChild, status_first: bool = False, **card_options: Any) -> Tag:
    """Return a `card` in which `body` is followed by the markup output "notes" and the download link "csv".

    The status display "status" comes last, or first if `status_first` is true. `card_options` are passed to `card`.
    """
    content = [*body, ui.output_ui("notes"), make_csv_link()]
    content.insert(0 if status_first else len(content), status_ui("status"))
    return card(title, *content, **card_options)


def render_status(id: str = "status") -> Callable[[Callable[[], Task[T]]], Background[T]]:
    """Return a decorator that works like `Background`, and shows the task's progress or error in `status_ui(id)`."""

    def make_background(prepare: Callable[[], Task[T]]) -> Background[T]:
        background = Background(prepare)
        status_server(id, background)
        return background

    return make_background


def render_result(
    *,
    plots: Iterable[str] = (),
    markup: Iterable[str] = (),
    texts: Iterable[str] = (),
    downloads: Mapping[str, str | Callable[[], str]] | None = None,
    status: str = "status",
) -> Callable[[Callable[[], CardTask[T]]], Background[CardContent[T]]]:
    """Return a decorator that works like `render_status`, and fills the module's outputs from the task's `CardContent`.

    Parameters
    ----------
    plots, markup, texts : iterable of str
        The ids of the `output_plot`, `ui.output_ui` and `ui.output_text` outputs to fill.
    downloads : mapping, optional
        The file name, or a function that returns it, by the id of each download link.
    status : str
        The id of the `status_ui`.
    """

    def register_outputs(prepare: Callable[[], CardTask[T]]) -> Background[CardContent[T]]:
        background = render_status(status)(prepare)
        for ids, renderer in ((plots, render_plot), (markup, render.ui), (texts, render.text)):
            for id in ids:
                _register_output(id, renderer, background)
        for id, filename in (downloads or {}).items():
            _register_output(id, render_download(filename), background)
        return background

    return register_outputs


def _register_output(id: str, renderer: Callable[[Any], object], background: Background[CardContent[T]]) -> None:
    def get_value() -> Any:
        return background().outputs[id]

    get_value.__name__ = id  # Shiny registers an output under its function's name.
    renderer(get_value)
