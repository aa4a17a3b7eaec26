"""The dashboard's entry point for `shiny run app.py` and Shiny hosts.

Each page is a Shiny module, made of one module for each card. limewood/app/layout/shell.py puts the pages under their
tabs, and gives each session one State: the URL, and as reactive calcs the study, the case and LIME's settings.
"""

from limewood.app.bullets import BULLETS
from limewood.app.dashboard import hosted
from limewood.app.data.page import DATA
from limewood.app.explain.page import EXPLAIN
from limewood.app.forest.page import FOREST
from limewood.app.lab.page import LAB
from limewood.app.scans.page import SCANS

pages = [
    EXPLAIN,  # one case by LIME, TreeSHAP and forestFloor
    BULLETS,  # a pair of bullets, for an examiner
    SCANS,  # one land's scan, where the cases came from scans
    LAB,  # which LIME setting to trust
    FOREST,  # the whole model
    DATA,  # the study, and your own table and model
]

app = hosted(
    pages,
    behind_proxy=False,  # True on a Shiny host, whose proxy controls access; see docs/serving.md
    allow_hosts=[],  # the public host names, such as "lab.shinyapps.io"
    home=None,  # the directory for fetched studies and the cache; None for the platform's default
)
