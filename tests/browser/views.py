"""Every view of the dashboard, as a sequence of changes to the URL's keys."""

from limewood.app.forest import page as forest
from limewood.app.lab import page as lab

SMALL_SETTINGS_GRID = {"lab.sampling": "equal", "lab.bins": "2,3"}
VIEWS = [{"explain.view": view} for view in ("words", "trees", "cases")]
VIEWS += [
    {"explain.view": "plots", "n_features": "9"},
    {"explain.side": "shap", "explain.background": "known:FALSE", "explain.groups": "1"},
    {"explain.background": "", "explain.groups": "0"},
    {"explain.side": "whatif", "explain.lime": "detail", "explain.filter": "wrong", "explain.search": "1"},
    {"present": "1", "n_features": "3", "explain.lime": "bars", "explain.search": ""},
    {"present": "0", "page": "bullets"},
    {"page": "data"},
    {"data.view": "own"},
    {"page": "forest", "forest.view": "cohorts", "cohort": "ccf > 0.5"},
    {"forest.view": "models"},
    {"study": "toy", "forest.view": "weak"},
    {"study": "bullets"},
]
VIEWS += [{"lab.view": view.key, "page": "lab"} | SMALL_SETTINGS_GRID for view in lab.VIEWS]
VIEWS += [{"study": "iris", "page": "explain", "explain.side": "lime"}]
VIEWS += [{"forest.view": view.key, "page": "forest"} for view in forest.VIEWS]


def iter_views(app, views):
    """Navigate through `views` without a reload, and yield a name for each once it has rendered without errors."""
    app.open()
    for changes in views:
        assert app.navigate(changes).error_messages == []
        yield " ".join(list(changes.values())[:2])
