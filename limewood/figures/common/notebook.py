"""A Plotly figure that displays in a notebook, and also in the notebook's HTML export."""

import uuid
from typing import Any, ClassVar

import plotly.io as pio
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs, get_plotlyjs_version

PLOTLY_MIME_TYPE = "application/vnd.plotly.v1+json"
MIME_ONLY_RENDERERS = ("plotly_mimetype", "jupyterlab", "nteract", "vscode")  # nbconvert drops their output.
# Shadowing `define` stops the exported notebook's AMD loader from capturing plotly.js.
LIBRARY_TEMPLATE = "<script>(function (define) {{ {script} }})();</script>"
FIGURE_TEMPLATE = """<div id="{id}"></div>
<script>(() => {{
  const draw = () => Plotly.newPlot("{id}", {{ ...{figure}, config: {{ responsive: true }} }});
  if (window.Plotly) return draw();
  const library = document.head.appendChild(document.createElement("script"));
  library.onload = draw;
  library.src = "https://cdn.plot.ly/plotly-{version}.min.js";
}})();</script>"""


class NotebookFigure(Figure):
    """A figure whose notebook output also contains HTML.

    The first figure that a kernel displays embeds plotly.js. If that cell is cleared, the others load it from the CDN.
    """

    _has_sent_library: ClassVar[bool] = False

    def _ipython_display_(self) -> None:
        if pio.renderers.default not in MIME_ONLY_RENDERERS:
            return super()._ipython_display_()
        from IPython.display import display

        return display(self._make_mime_bundle(), raw=True)

    def _make_mime_bundle(self) -> dict[str, Any]:
        figure = pio.json.to_json_plotly(self.to_plotly_json(), engine="orjson")
        html = FIGURE_TEMPLATE.format(id=uuid.uuid4(), figure=figure, version=get_plotlyjs_version())
        if not NotebookFigure._has_sent_library:
            NotebookFigure._has_sent_library = True
            html = LIBRARY_TEMPLATE.format(script=get_plotlyjs()) + html
        return {PLOTLY_MIME_TYPE: pio.json.from_json_plotly(figure), "text/html": html}
