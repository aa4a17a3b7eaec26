"""The URL keys that more than one page uses. Every other key is declared in the module of its page or view.

A key's name and meaning are part of the bookmark format. To change either, add a step to url_migrations.py.
"""

from explainers.methods.lime.settings import LimeSettings
from limewood.app.kit.url_keys import FlagKey, FloatKey, MappingKey, TextKey, UrlKey
from limewood.app.url_migrations import URL_VERSION

VERSION = TextKey("v", URL_VERSION)
PAGE = TextKey("page", "explain")
STUDY = TextKey("study")  # Each server supplies the default.
MODEL = TextKey("model", reset_by=[STUDY])
LABEL = TextKey("label", reset_by=[STUDY])  # The class to explain.
THRESHOLD = FloatKey("threshold", reset_by=[STUDY])  # It applies to the second class's score.
COHORT = TextKey("cohort", reset_by=[STUDY])  # A condition on the cases.
CASE = TextKey("case", reset_by=[STUDY, COHORT])
EDITS = MappingKey("edits", reset_by=[STUDY, COHORT, CASE])  # The what-if values, by feature name.
ADJUSTMENTS = TextKey("adjustments", reset_by=[STUDY])  # The scan adjustments of a served study, as JSON.
REVISION = TextKey("revision")  # The revision of an uploaded study's scan adjustments.
SCORE_CLASS = TextKey("score_class", reset_by=[STUDY, COHORT])  # Only `migrate_query` sets it.

# The targets of links between pages. The page that owns one lists it in its `Page.keys`.
EXPLAIN_VIEW = TextKey("explain.view", "plots")
CASE_SEARCH = TextKey("explain.search", reset_by=[STUDY])
BULLET_PAIR = TextKey("bullets.pair", reset_by=[STUDY])
SCAN_LAND = TextKey("scans.land", reset_by=[STUDY])
LAB_VIEW = TextKey("lab.view", "compare")
FOREST_VIEW = TextKey("forest.view", "overview")
DATA_VIEW = TextKey("data.view", "study")

# Presenter mode. BEFORE_PRESENTING holds a query string with the values to restore when the mode ends.
PRESENT = FlagKey("present", "0")
REVEAL = FlagKey("reveal", "0", reset_by=[STUDY, COHORT, CASE, PRESENT, PAGE, BULLET_PAIR, FOREST_VIEW])
BEFORE_PRESENTING = TextKey("before")

# One key for each field of LimeSettings, by name. An empty `neighbours` is inferred from the other fields.
_LIME_RESETS = dict.fromkeys(("kernel_width", "keep", "bins", "n_features"), ("study",)) | {"samples": ("sampling",)}
LIME_KEYS = {
    name: TextKey(name, default, _LIME_RESETS.get(name, ()))
    for name, default in (LimeSettings().to_text() | {"neighbours": ""}).items()
}

# The keys that belong to no page, in the order in which the URL lists them.
SHARED_KEYS: list[UrlKey] = [
    *(VERSION, PAGE, STUDY, MODEL, LABEL, THRESHOLD, CASE, EDITS, ADJUSTMENTS, REVISION, COHORT),
    *LIME_KEYS.values(),
    *(SCORE_CLASS, PRESENT, REVEAL, BEFORE_PRESENTING),
]
