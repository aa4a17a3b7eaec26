"""Image export, from Python and the command line."""

import sys
from xml.etree import ElementTree

import pytest
from PIL import Image
from pypdf import PdfReader

import explainers as ex
import limewood as lw
from limewood.cli.commands import PLOT_HELP
from limewood.reports import plot_catalog
from tests.support.helpers import make_forest_study, make_numeric_dataset, run_limewood

HTML_COLUMN_NAME = "<b>x</b><script>alert(1)</script>"


def read_svg_text(path):
    return " ".join(ElementTree.parse(path).getroot().itertext())


@pytest.mark.slow
def test_image_has_heading_and_escapes_html(tmp_path):
    x, y = make_numeric_dataset(100, 2)
    study = make_forest_study(
        x.rename(columns={"x0": HTML_COLUMN_NAME}), (y > 0).map({False: "no", True: "<i>yes</i>"})
    )
    result = ex.explain_shap(study, [3], label="<i>yes</i>")
    svg_text = read_svg_text(lw.save_image(result, tmp_path / "force.svg"))
    for text in ("TreeSHAP of case 3", "scores for “<i>yes</i>”", f"in {result.unit}", "<b>x</b>"):
        assert text in svg_text
    assert "<script" not in (tmp_path / "force.svg").read_text()
    figure = lw.figures.waterfall(result)
    assert Image.open(lw.save_image(figure, tmp_path / "steps.PNG", width=700)).width == 1400
    (page,) = PdfReader(lw.save_image(figure, tmp_path / "steps.pdf", "Steps")).pages
    assert "Steps" in page.extract_text()


@pytest.mark.slow
def test_plot_command_applies_cohort(tmp_path):
    run_limewood(
        "plot", "iris", "ROC", "--label", "virginica", "--where", "petal_length > 2", "--out", tmp_path / "a.svg"
    )
    for text in ("The ROC curve", "cases where petal_length > 2", "virginica"):
        assert text in read_svg_text(tmp_path / "a.svg")


@pytest.mark.parametrize("name", [name for name in plot_catalog.PLOTS if name != "settings"])
def test_every_catalog_plot_has_data_and_help(name, bullets, toy):
    study = toy if name == "residuals" else bullets
    assert plot_catalog.PLOTS[name](plot_catalog.PlotRequest(study, "40", None, None)).figure.data
    assert name in PLOT_HELP


def test_image_errors_name_their_cause(iris, tmp_path, monkeypatch):
    result = ex.explain_shap(iris, [5])
    with pytest.raises(ex.InputError, match=".png, .svg or .pdf"):
        lw.save_image(result, tmp_path / "a.jpg")
    for arguments, message in {("lime", None, None): "Give --case", ("roc", "5", None): "Leave --case out"}.items():
        with pytest.raises(ex.InputError, match=message):
            plot_catalog.resolve_plot_name(*arguments)
    monkeypatch.setitem(sys.modules, "kaleido", None)
    with pytest.raises(ex.InputError, match=r"\[images\]"):
        lw.save_image(result, tmp_path / "a.png")


@pytest.mark.parametrize(("column_count", "expected"), [(12, ""), (13, "The first 12 of 13 features.")])
def test_data_plot_caption_counts_omitted_features(column_count, expected):
    study = make_forest_study(*make_numeric_dataset(60, column_count), tree_count=2)
    assert plot_catalog._plot_data(plot_catalog.PlotRequest(study, None, None, None)).caption == expected
