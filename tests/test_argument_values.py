"""An argument with an invalid value raises InputError, whose message names the parameter and the value."""

import pytest

import explainers as ex
from limewood import figures


def make_study(iris, **options):
    return ex.Study(lambda table: table.sepal_length, iris.reference[iris.features], **options)


CALLS_BY_MESSAGE = {
    "n must .* not -2": lambda iris: ex.similar_cases(iris, "5", n=-2),
    "seeds must .* not 0": lambda iris: ex.across_seeds(iris, seeds=0),
    "top must .* not 0": lambda iris: ex.write_explanations(iris, "reasons.csv", top=0),
    "max_bar_count must .* not -1": lambda iris: figures.waterfall(ex.explain_shap(iris, ["5"]), max_bar_count=-1),
    "output must .* 0 to 2; got 5": lambda iris: figures.roc_plot(ex.performance(iris), 5),
    "output must .* got -1": lambda iris: ex.performance(iris).calibration(-1),
    "output must .* got 'setosa'": lambda iris: ex.performance(iris).precision_recall("setosa"),
    "glossary.'sepal_width'.*'titel'": lambda iris: make_study(iris, glossary={"sepal_width": {"titel": "Width"}}),
    "Weights .* of column 'sepal_width'": lambda iris: make_study(iris, weights=-iris.reference.sepal_width),
    "crosscut_from: .*; got -5": lambda iris: ex.load_study(".", crosscut_from=-5),
}


@pytest.mark.parametrize("expected", CALLS_BY_MESSAGE)
def test_error_names_parameter_and_value(iris, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Land 1.x3p").touch()
    with pytest.raises(ex.InputError, match=expected):
        CALLS_BY_MESSAGE[expected](iris)
