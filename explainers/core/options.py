"""The options that errors and notes refer to. See `explainers.core.messages`."""

from functools import partial

from explainers.core.messages import Option


def _make_option(name: str, control_label: str, python_prefix: str = "", manifest_prefix: str = "") -> Option:
    """Return the option `name`, whose control in the dashboard has the label `control_label`.

    `python_prefix` qualifies `name` in Python, as "Reading." does, and `manifest_prefix` in study.toml, as "data."
    does. Without them, `name` is an argument of `Study` and a top-level key of study.toml.
    """
    flag = "--" + name.replace("_", "-")
    return Option(f"`{python_prefix}{name}`", flag, f"“{control_label}”", f"`{manifest_prefix}{name}` in study.toml")


_make_reading_option = partial(_make_option, python_prefix="Reading.", manifest_prefix="data.")

CLASSES = _make_option("classes", "Classes")
POSITIVE = _make_option("positive", "Positive class")
FEATURES = _make_option("features", "Column order")
MISSING = _make_option("missing", "Missing (XGBoost)")
ROUNDS = _make_option("rounds", "Rounds (XGBoost)")
MAX_YEAR = _make_option("max_year", "Latest two-digit year")

NAMES = _make_reading_option("names", "Column names")
DECIMAL = _make_reading_option("decimal", "Decimal mark")
SHEET = _make_reading_option("sheet", "Sheet of the table")
CASES_SHEET = Option("`cases_sheet`", "--cases-sheet", "“Sheet of the cases”", "`data.cases_sheet` in study.toml")
HEADER = Option(
    "`Reading(header=True)`", "--header", "“First row: is the header”", "`data.header = true` in study.toml"
)
NO_HEADER = Option(
    "`Reading(header=False)`", "--no-header", "“First row: is data”", "`data.header = false` in study.toml"
)

TARGET = Option("`target`", "--target", "“Column to predict”", '`role = "target"` in study.toml')
KEEP = Option("`features`", "--keep", "“Role: feature”", '`role = "feature"` in study.toml')
DROP = Option("`features`", "--drop", "“Role: left out”", '`role = "left out"` in study.toml')
CATEGORY = Option('`astype("category")`', "--category", "“Type: category”", '`type = "category"` in study.toml')
LEVELS = Option(
    "an ordered `pandas.Categorical`",
    "--levels COLUMN=a,b,c",
    "“Levels in order”, with “Type: category”",
    "`levels` in study.toml",
)

FETCH_HAMBY = Option("Run: limewood fetch hamby", "Run: limewood fetch hamby", "Press “Fetch the Hamby study”.")
FETCH_SCANS = Option("Run: limewood fetch scans", "Run: limewood fetch scans", "Press “Open the example scans”.")
