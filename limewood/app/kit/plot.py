"""A Plotly figure as a Shiny output. www/plots.js draws it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from htmltools import Tag, tags
from plotly.graph_objects import Figure
from shiny import Session, reactive
from shiny.module import resolve_id
from shiny.render.renderer import Jsonifiable, Renderer
from shiny.session import require_active_session

from limewood.figures.common.theme import to_json


@dataclass(frozen=True)
class Plot:
    """A serialized Plotly figure, which is the value of a `render_plot` output. Create it with `Plot.of`.

    Attributes
    ----------
    figure : str
        The figure as JSON.
    overlay : mapping, optional
        Layout properties that the browser applies on top. Changing them does not resend `figure`.
    source : Figure, optional
        The figure itself, on which the server resolves a lasso selection.
    """

    figure: str
    overlay: Mapping[str, Any] | None = None
    source: Figure | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, figure: Figure) -> "Plot":
        """Serialize a figure. Call this in a task's thread, because it is slow for a large one.

        Parameters
        ----------
        figure : plotly.graph_objects.Figure
            The figure to serialize.

        Returns
        -------
        Plot
            The plot, without an overlay.
        """
        return cls(to_json(figure), source=figure)


_rendered_figures: WeakKeyDictionary[Session, dict[str, Figure | None]] = WeakKeyDictionary()


def get_rendered_figure(session: Session, output_id: str) -> Figure | None:
    """Return the `source` of the latest plot of the output with the namespaced `output_id`."""
    return _rendered_figures.get(session.root_scope(), {}).get(output_id)


def output_plot(id: str, label: str, fill: bool = False) -> Tag:
    """Create the container of a `render_plot` output.

    Parameters
    ----------
    id : str
        The output's id in the current module.
    label : str
        The description for screen readers.
    fill : bool
        Whether to fill the card's remaining height, instead of taking the figure's height.

    Returns
    -------
    Tag
        The container.
    """
    return tags.div({"role": "figure", "aria-label": label}, id=resolve_id(id), class_="plot fill" if fill else "plot")


class render_plot(Renderer[Plot]):
    """A Shiny renderer for a function that returns a `Plot`. It omits a figure that the browser already has."""

    _sent_figure = ""

    async def transform(self, value: Plot) -> Jsonifiable:
        def record_sent_figure() -> None:
            self._sent_figure = value.figure

        session = require_active_session(None)
        _rendered_figures.setdefault(session.root_scope(), {})[session.ns(self.output_id)] = value.source
        # The browser discards the value of an output that is invalidated before the flush; see www/output_states.js.
        unregister = session.on_flush(record_sent_figure)
        reactive.get_current_context().on_invalidate(unregister)
        figure = None if value.figure == self._sent_figure else value.figure
        return {"figure": figure, "overlay": dict(value.overlay or {})}
