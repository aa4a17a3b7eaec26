"""Export a figure as a PNG, SVG or PDF file, with a heading that names its study, class and unit."""

from pathlib import Path

from plotly.graph_objects import Figure

from explainers.core.errors import InputError
from explainers.inspection.cohort_comparison import CohortGap
from explainers.inspection.model_comparison import ModelComparison
from explainers.inspection.performance import Performance
from explainers.inspection.weak_spots import WeakSpots
from explainers.io.writer import open_output
from explainers.methods.results import Explanation
from explainers.narratives.formatting import format_plot_context
from explainers.studies.study import Study
from limewood import figures
from limewood.figures.common import theme
from limewood.figures.common.text import LINE_HEIGHT, count_lines, estimate_max_length, wrap_text

IMAGE_FORMATS = ("png", "svg", "pdf")
IMAGE_WIDTH = 900
PNG_SCALE = 2  # Image pixels per layout pixel.
TITLE_FONT_SIZE = 17
TITLE_HEIGHT = 46
LEGEND_HEIGHT = 24
MISSING_KALEIDO_MESSAGE = 'Images need Kaleido. In the Limewood directory, run: pip install ".[images]"'


def get_image_format(output_path: Path) -> str:
    """Return the format that the suffix of `output_path` names, or raise InputError if it is unsupported."""
    extension = output_path.suffix.lower().removeprefix(".")
    if extension not in IMAGE_FORMATS:
        raise InputError(f"The name of an image must end in .png, .svg or .pdf; got {output_path.name}.")
    return extension


def save_image(
    result: object, out: str | Path, title: str | None = None, subtitle: str | None = None, width: int = IMAGE_WIDTH
) -> Path:
    """Write a figure, or a result's default figure, to an image file.

    This needs the extra `images`, and Chrome or Chromium.

    Parameters
    ----------
    result : plotly.graph_objects.Figure or object
        A figure, or any result that `plot` accepts.
    out : str or pathlib.Path
        The file to write. Its suffix, .png, .svg or .pdf, selects the format.
    title, subtitle : str, optional
        The heading. For a result, the default names its method, study, class and unit. A figure has no default.
    width : int, default=900
        The width in layout pixels. A PNG has twice that resolution.

    Returns
    -------
    pathlib.Path
        The path `out`.

    Raises
    ------
    InputError
        If the suffix is unsupported, `result` has no default figure, Kaleido or the browser is not installed, or the
        file cannot be written.

    Examples
    --------
    >>> import limewood
    >>> result = limewood.explain_shap(limewood.load_study("iris"), ["5"])
    >>> limewood.save_image(result, "force.svg").name  # doctest: +SKIP
    'force.svg'
    """
    image_format = get_image_format(Path(out))
    figure = result if isinstance(result, Figure) else figures.plot(result)
    default_title, default_subtitle = _get_default_heading(result)
    title = default_title if title is None else title
    subtitle = default_subtitle if subtitle is None else subtitle
    content = _render_image(add_heading(figure, title, subtitle, width), image_format)
    with open_output(Path(out)) as file:
        file.write(content)
    return Path(out)


def _get_default_heading(result: object) -> tuple[str, str]:
    """Return the title and subtitle for `result`. Both are empty if it has no study."""
    study = getattr(result, "study", None)
    if not isinstance(study, Study):
        return "", ""
    if not isinstance(result, Explanation):
        output = getattr(result, "output", study.resolve_output(getattr(result, "label", None)))
        include_model = not isinstance(result, ModelComparison)
        context = format_plot_context(study, output, getattr(result, "unit", None), include_model)
        return _get_default_title(result) or study.metadata.title, context
    subject = f"case {result.selection.ids[0]}" if len(result) == 1 else f"{len(result):,} rows"
    return f"{result.name} of {subject}", format_plot_context(study, int(result.outputs.min()), result.unit)


def _get_default_title(result: object) -> str:
    match result:
        case CohortGap():
            return " against ".join(result.rates.index)
        case ModelComparison():
            return " against ".join(result.names)
        case WeakSpots():
            return "Weak spots"
        case Performance():
            return "Scores against the truth"
    return ""


def add_heading(figure: Figure, title: str, subtitle: str, width: int) -> dict:
    """Return `figure` as a Plotly dict of `width` pixels, made taller to fit `title` and `subtitle` above it.

    Plotly has only one title, so an existing caption becomes an annotation.
    """
    spec = figure.to_plotly_json()
    layout = spec["layout"] | {"width": width}
    if not (title or subtitle):
        return spec | {"layout": layout}
    margin = theme.make_margin() | layout.get("margin", {})
    if caption := layout.get("title"):
        x_anchor = {"xref": "paper", "x": caption.get("x"), "xanchor": caption.get("xanchor", "center")}
        y_anchor = {"yref": "paper", "y": 0, "yanchor": "bottom", "yshift": 4 - margin["b"]}
        content = {"text": caption["text"], "font": caption.get("font", {})}
        layout["annotations"] = [*layout.get("annotations", ()), x_anchor | y_anchor | content]
    subtitle_text = wrap_text(subtitle, estimate_max_length(width), max_line_count=4)
    heading_height = TITLE_HEIGHT + LINE_HEIGHT * count_lines(subtitle_text)
    heading_height += LEGEND_HEIGHT if layout.get("showlegend") else 0
    layout["title"] = {
        "text": f"<b>{wrap_text(title, estimate_max_length(width, TITLE_FONT_SIZE), max_line_count=1)}</b>",
        "font": {"size": TITLE_FONT_SIZE},
        "subtitle": {"text": subtitle_text, "font": {"size": 12, "color": theme.MUTED_COLOUR}},
        **{"xref": "container", "x": 0, "yref": "container", "y": 1, "yanchor": "top", "pad": {"l": 10, "t": 12}},
    }
    layout["margin"] = margin | {"t": margin["t"] + heading_height}
    layout["height"] = layout.get("height", 450) + heading_height
    return spec | {"layout": layout}


def _render_image(spec: dict, image_format: str) -> bytes:
    try:
        import kaleido
    except ModuleNotFoundError:
        raise InputError(MISSING_KALEIDO_MESSAGE) from None
    options = {"format": image_format, "scale": PNG_SCALE if image_format == "png" else 1}
    try:
        # Kaleido would fetch MathJax from the network.
        return kaleido.calc_fig_sync(spec, options, kopts={"mathjax": False})
    except kaleido.errors.ChromeNotFoundError as error:
        raise InputError("Images are drawn by Chrome or Chromium, and neither was found. Install one.") from error
