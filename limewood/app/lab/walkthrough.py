"""The view that shows one LIME explanation step by step."""

from functools import partial

from htmltools import Tag, TagChild
from shiny import Inputs, Outputs, Session, module, reactive, ui

from explainers.core.formatting import format_distinct, format_number
from explainers.lab.explanation_trace import LimeTrace, look_inside, order_features_by_selection
from explainers.methods.request import Request
from explainers.narratives.cases import describe_lime_fit, describe_lime_weights
from limewood import figures
from limewood.app import url_schema as url
from limewood.app.kit.downloads import make_csv_link
from limewood.app.kit.plot import output_plot
from limewood.app.kit.url_keys import TextKey
from limewood.app.lab.common import make_unedited_request
from limewood.app.page import Page, make_content_area
from limewood.app.result_card import CardContent, CardTask, render_result
from limewood.app.state import State, Suspects, Viewport
from limewood.app.status import status_ui
from limewood.app.widgets import conditions, select, when
from limewood.markup.blocks import card, render_row, render_tile

X_KEY = TextKey("lab.x")
Y_KEY = TextKey("lab.y")
SAMPLING_DESCRIPTIONS = {"local": "around the case", "reference": "as real rows of the reference"}


def compute_walkthrough(request: Request, viewport: Viewport, suspects: Suspects) -> CardContent[LimeTrace]:
    """Trace LIME on the case of `request`, and return the caption and plots of each step but the sample plot."""
    study = request.study
    trace = look_inside(study, request.selection.ids[0], request.settings, label=request.label)
    rules, tree_width = trace.rules(), viewport.get_content_width(0.5)
    return CardContent(
        trace,
        sampling=_describe_sampling(trace),
        weighing=_describe_weighting(trace),
        selecting=f"Each bar is the {trace.fitter.settings.surrogate}'s fit once that feature has joined.",
        fitting=f"{describe_lime_weights(trace.result)} {describe_lime_fit(trace.result)}",
        histograms=figures.bin_histograms(trace, viewport.column_count, suspects, viewport.get_content_width()),
        selection=figures.selection_path(trace, suspects),
        bars=figures.lime_bars(trace.result, suspects=suspects),
        rules=figures.rules_figure(rules, suspects=suspects, study=study, width=tree_width) if rules else None,
        csv=trace.result.to_frame,
    )


def compute_sample_plot(trace: LimeTrace, features: tuple[str, str], suspects: Suspects, width: int) -> CardContent:
    """Plot the samples of `trace` in the plane of the two `features`."""
    return CardContent(trace, samples=figures.sample_cloud(trace, features, suspects, width))


def _describe_sampling(trace: LimeTrace) -> str:
    settings = trace.fitter.settings
    if settings.is_near:
        keep_rate = settings.get_keep_rate(len(trace.bins))
        sampling_text = (
            f"A neighbour is the case itself, in which each value is drawn anew from the reference with a chance of "
            f"{format_number(100 * (1 - keep_rate))}%. A draw in the case's own bin is put back."
        )
    else:
        method_text = SAMPLING_DESCRIPTIONS.get(settings.sampling, "feature by feature from the reference")
        sampling_text = f"{len(trace.samples.scores):,} samples are drawn {method_text}."
    return f"{sampling_text} Grey: the reference. Dotted: bin edges. Solid: case {trace.result.selection.ids[0]}."


def _describe_weighting(trace: LimeTrace) -> str:
    settings = trace.fitter.settings
    scores = trace.samples.scores
    score_range = " to ".join(format_distinct([scores.min(), scores.max()], max_digits=7))
    effective_size = f"together they count as {trace.effective_sample_count:,.0f}"
    if settings.is_near:
        weighting = (
            "Each differs from the case in few features, so there is no kernel; telling changes are drawn oftener"
        )
    elif settings.sampling == "local":
        weighting = f"All weigh the same, being near already; {effective_size}"
    else:
        weighting = f"Nearer ones ({settings.distance} distance) weigh more and are drawn larger; {effective_size}"
    representation = "whether it shares the case's bin" if settings.is_binned else "its value in standard deviations"
    return (
        f"The model scores every sample (its colour), from {score_range}. "
        f"{weighting}. "
        f"The surrogate sees of each feature only {representation}: its regions are the background. ★ is the case."
    )


def _render_step(title: str, caption_id: str, *body: TagChild) -> Tag:
    """Return the tile of one step, whose caption is the text output `caption_id`."""
    return render_tile(title, ui.output_text(caption_id, inline=True), *body, css_class="step")


@module.ui
def walkthrough_ui() -> Tag:
    histograms = output_plot("histograms", "Each feature's histogram, bins and the case")
    sample_step = _render_step("1. Sample", "sampling", histograms)
    weight_step = _render_step(
        "2. Predict, 3. Weigh, 4. Represent",
        "weighing",
        render_row(select("x", "Across"), select("y", "Up")),
        output_plot("samples", "The samples under the surrogate's regions"),
        status_ui("samples_status"),
    )
    select_step = _render_step("5. Select", "selecting", output_plot("selection", "The selection path"))
    fit_step = _render_step(
        "6. Fit",
        "fitting",
        output_plot("bars", "LIME's weights"),
        when("tree", output_plot("rules", "The tree surrogate")),
    )
    steps = sample_step, weight_step, render_row(select_step, fit_step, css_class="columns")
    body = status_ui("status"), *steps, make_csv_link()
    return make_content_area(card("The six steps of one explanation", *body, css_class="ignores-cohort"))


@module.server
def walkthrough_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    @render_result(
        plots=["histograms", "selection", "bars", "rules"],
        texts=["sampling", "weighing", "selecting", "fitting"],
        downloads={"csv": lambda: f"lime-{state.case()}.csv"},
    )
    def content() -> CardTask[LimeTrace]:
        request = make_unedited_request(state, state.settings())
        return partial(compute_walkthrough, request, state.viewport(), state.get_suspects())

    @reactive.calc
    def feature_titles() -> dict[str, str]:
        """The features' titles by name, with those that LIME selected first."""
        state.require_view("lab", WALKTHROUGH.key)
        trace = content().result
        schema = trace.result.study.schema
        return {schema[index].name: schema[index].title for index in order_features_by_selection(trace)}

    def get_y_choices() -> dict[str, str]:
        return {name: title for name, title in feature_titles().items() if name != x_feature()} or feature_titles()

    x_feature = state.controls.select("x", X_KEY, feature_titles)
    y_feature = state.controls.select("y", Y_KEY, get_y_choices)

    @render_result(plots=["samples"], status="samples_status")
    def sample_content() -> CardTask:
        trace, width = content().result, state.viewport().get_content_width()
        return partial(compute_sample_plot, trace, (x_feature(), y_feature()), state.get_suspects(), width)

    conditions(lambda: {"tree": state.address[url.LIME_KEYS["surrogate"]] == "tree"})


WALKTHROUGH = Page("inside", "Inside one explanation", walkthrough_ui, walkthrough_server, [X_KEY, Y_KEY])
