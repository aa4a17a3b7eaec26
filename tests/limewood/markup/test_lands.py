"""The matrix of bullet pairs."""

import numpy as np
import pandas as pd
from bs4 import BeautifulSoup

from limewood.markup.lands import render_bullet_matrix


def test_bullet_matrix_distinguishes_unscored_pair_from_uncompared_pair():
    pairs = pd.DataFrame({"set": "S", "bullet1": "A", "bullet2": ["B", "C"], "score": [np.nan, 0.5]})
    html = render_bullet_matrix(pairs.assign(name="S/A/" + pairs.bullet2), "S/A/C")
    soup = BeautifulSoup(str(html), "html.parser")
    assert [item.text for item in soup.select(".colour-key span")] == ["× no score", "– not compared"]
    assert "S/A/B" in soup.select_one("button.damaged")["data-set"]
    cells = soup.select(".land")[:3]
    expected = [("–", "Not compared"), ("×", "A vs B: no score"), ("0.50", "A vs C")]
    assert [(cell.get_text(strip=True), cell["title"]) for cell in cells] == expected
