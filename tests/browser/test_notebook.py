"""A notebook, run and converted to HTML."""

import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

CELLS = [
    "import limewood\nresult = limewood.explain_shap(limewood.load_study('iris'))",
    "result[0]",
    "limewood.figures.beeswarm(result)",
]


@pytest.mark.slow
def test_figures_render_offline_after_nbconvert(page, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    nbformat.write(notebook, tmp_path / "notebook.ipynb")
    convert = [sys.executable, "-m", "nbconvert", "--execute", "--to", "html", tmp_path / "notebook.ipynb"]
    subprocess.run(convert, check=True, capture_output=True)
    page.route("http*://**", lambda route: route.abort())
    page.add_init_script("window.define = Object.assign(() => {}, { amd: {} })")  # A stub of require.js.
    page.goto((tmp_path / "notebook.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    expect(page.locator(".js-plotly-plot").last.locator(".point")).to_have_count(30 * 4)
