"""Groups of options that several commands share. This module imports nothing slow, to keep `--help` fast."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option


def _make_option(value_type: Any, help_text: str, metavar: str | None = None, *flags: str) -> Any:
    """Return the Typer annotation of an optional value. `flags` replace the flag derived from the parameter's name."""
    return Annotated[value_type | None, Option(*flags, help=help_text, metavar=metavar, show_default=False)]


SCAN_OPTIONS = {
    "definition": _make_option(str, "For scans: of the features.  [default: training]", "training|today|legacy"),
    "grooves": _make_option(str, "For scans: the rule that finds them.  [default: walls]", "walls|middle|rollapply"),
    "crosscut_from": _make_option(float, "For scans: the lowest crosscut to try.  [default: 50]", "MICRONS"),
    "land_count": _make_option(int, "For scans: the lands of a whole bullet.  [default: the highest number]", "N"),
}
STUDY_OPTIONS = {
    "model": _make_option(str, "One of the study's models, or a model file.", "MODEL", "--model"),
    "threshold": _make_option(float, "The score from which the positive class is called.  [default: the model's]", "X"),
    "classes": _make_option(str, "The labels behind the model's codes 0, 1, ...", "A,B,..."),
    "positive": _make_option(str, "Which of two classes is explained and thresholded.", "CLASS"),
    "missing": _make_option(float, "The number that denoted a missing value when an XGBoost model was trained.", "X"),
    "rounds": _make_option(int, "How many of an XGBoost model's rounds to use.", "N"),
    "where": _make_option(str, "Select cases by a condition, such as 'age > 50 and outcome = wrong'.", "CONDITION"),
    "trust_pickle": _make_option(bool, "Load a pickle or joblib model, which can run code.", None, "--trust-pickle"),
    "target": _make_option(str, "For a table: the column to predict, by name, by number or 'last'.", "COLUMN"),
    "cases": _make_option(Path, "A table of cases to explain, in place of held-out rows.", "FILE"),
    "id": _make_option(str, "The column that names the cases.", "COLUMN"),
    "weight": _make_option(str, "The column of row weights.", "COLUMN"),
    "drop": _make_option(list[str], "A column to leave out; may be repeated.", "COLUMN"),
    "features": _make_option(str, "The columns of a model that does not name them, in training order.", "A,B,..."),
    "keep": _make_option(list[str], "A column to use although it looks like an id or text.", "COLUMN"),
    "category": _make_option(list[str], "A column of numbers to treat as a category.", "COLUMN"),
    "levels": _make_option(list[str], "A category's levels, in the order of the model's codes.", "COLUMN=A,B,..."),
    "lands": _make_option(str, "The columns that say which lands are compared.", "SET,BULLET1,BULLET2,LAND1,LAND2"),
    "task": _make_option(str, "What to fit, if the target could be either.", "classification|regression"),
    "header": _make_option(bool, "Whether the first row holds the column names.", None, "--header/--no-header"),
    "names": _make_option(str, "Column names for a table without a header.", "A,B,..."),
    "decimal": _make_option(str, "The decimal mark, where the file leaves it open.", ".|,"),
    "sheet": _make_option(str, "The table's sheet in an Excel workbook.", "NAME"),
    "cases_sheet": _make_option(str, "The cases' sheet in --cases, or else in the table's workbook.", "NAME"),
    "max_year": _make_option(int, "The latest year that a two-digit year in a date can denote.", "YEAR"),
    **SCAN_OPTIONS,
}
# By option: its help text, metavar and displayed default.
LIME_OPTION_HELP = {
    "sampling": ("quantile, equal, tree-label, tree-score, normal, kde, local or reference.", "KIND", "tree-score"),
    "bins": ("2 to 10, auto, or by feature as JSON.", "N", "3"),
    "n_features": ("How many features LIME selects.", "N", "3"),
    "selection": ("auto, forward, highest-weights, lasso or tree.", "KIND", "auto"),
    "neighbours": ("near, or classic, which the options marked so select too.", "KIND", "near"),
    "keep_rate": ("The chance that a near neighbour keeps a value of the case.", "X", "0.9"),
    "distance": ("Classic: gower, euclidean or manhattan.", "KIND", "gower"),
    "gower_power": ("Classic: the power of the Gower distance.", "X", "1"),
    "kernel_width": ("Classic: for the other distances.", "X", "0.75 * sqrt(features)"),
    "radius": ("Classic: for local sampling, in standard deviations.", "X", "0.25"),
    "surrogate": ("ridge or tree.", "KIND", "ridge"),
    "samples": ("How many samples are drawn; of near neighbours, at most.", "N", "32768; local: 2048"),
    "seed": ("The seed of the draws.", "N", "0"),
    "draws": ("Classic: sobol or random.", "KIND", "sobol"),
}
LIME_OPTIONS = {
    name: _make_option(str, f"{text}  [default: {default}]", metavar)
    for name, (text, metavar, default) in LIME_OPTION_HELP.items()
}
LIME_GRID_OPTIONS = {
    name: _make_option(list[str], f"{text} Repeat it to compare values.", metavar)
    for name, (text, metavar, _) in LIME_OPTION_HELP.items()
}
SHAP_OPTIONS = {
    "background": _make_option(
        str, "Interventional SHAP: against the reference, one class of it, or a table.", "reference|known:CLASS|FILE"
    ),
    "background_sheet": _make_option(str, "The background's sheet in an Excel workbook.", "NAME"),
    "unit": _make_option(str, "Rescale SHAP values from log-odds.", "probability"),
    "group": _make_option(list[str], "Features to explain as one; may be repeated.", "NAME=A,B,..."),
}


def to_lime_fields(options: dict[str, Any]) -> dict[str, Any]:
    """Return `options` keyed by `LimeSettings` field. `--keep-rate` sets `keep`; `--keep` names a column."""
    return {"keep" if name == "keep_rate" else name: value for name, value in options.items()}


def add_option_groups(**groups: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that adds each of `groups`, a dict of Typer annotations by name, to a command's options.

    The command has one parameter per group, which receives a dict of the options that the user gave.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run_with_groups(**values: Any) -> None:
            grouped_values = {
                group: {name: value for name in names if (value := values.pop(name)) not in (None, [])}
                for group, names in groups.items()
            }
            command(**values, **grouped_values)

        parameters = [value for name, value in inspect.signature(command).parameters.items() if name not in groups]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for names in groups.values()
            for name, annotation in names.items()
        ]
        run_with_groups.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_with_groups.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_with_groups

    return decorate
