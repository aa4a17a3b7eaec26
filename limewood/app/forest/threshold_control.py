"""The control for the decision threshold between two classes, expressed on the selected class's score."""

from htmltools import Tag
from shiny import Inputs, Outputs, Session, module, reactive, req, ui

from explainers.core.formatting import to_text
from limewood.app import url_schema as url
from limewood.app.kit.input_bindings import SliderRange, bind_number_input, bind_slider_input
from limewood.app.kit.url_keys import parse_float
from limewood.app.state import State
from limewood.app.widgets import conditions, make_number_input, make_slider, when
from limewood.markup.blocks import render_row

PROBABILITY_RANGE = SliderRange(0, 1, 0.01)


@module.ui
def threshold_ui() -> Tag:
    """Return a slider for scores that are fractions, and a number field for unbounded ones."""
    bounded = when("bounded", make_slider("slider", "Threshold", PROBABILITY_RANGE, 0.5))
    return render_row(bounded, when("unbounded", make_number_input("field", "Threshold")))


@module.server
def threshold_server(input: Inputs, output: Outputs, session: Session, state: State) -> None:
    def get_threshold() -> float:
        """Return the threshold on the selected class's score. Stop silently unless the study has two classes."""
        req(state.study().threshold is not None)
        return round(state.study().get_class_threshold(state.get_output_index()), 12)

    def set_threshold(text: str) -> None:
        """Store the threshold `text` in the URL, which always expresses it on the second class's score."""
        value = parse_float(text)
        if value is not None and state.get_output_index() == 0:
            text = to_text(round(state.study().score_total - value, 12))
        state.address.go({url.THRESHOLD: text})

    bind_slider_input("slider", get_threshold, lambda: PROBABILITY_RANGE, set_threshold)
    bind_number_input("field", lambda: to_text(get_threshold()), set_threshold)

    @reactive.effect
    def _update_labels() -> None:
        """Name the selected class in the labels of the slider and the number field."""
        req(state.study().threshold is not None)
        label = f"Threshold for “{state.study().get_class_title(state.get_output_index())}”"
        ui.update_slider("slider", label=label)
        ui.update_numeric("field", label=label)

    @conditions
    def _get_conditions() -> dict[str, object]:
        """Return the `when` conditions that show the slider ("bounded") or the number field ("unbounded")."""
        study = state.study()
        has_threshold = study.threshold is not None
        return {"bounded": has_threshold and study.score_total, "unbounded": has_threshold and not study.score_total}
