"""The columns of a table of cases that identify the two lands of each case.

A land is the surface of a bullet between two grooves. A case compares `land1` of `bullet1` with `land2` of `bullet2`.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from explainers.core.errors import InputError, find_name_index
from explainers.core.formatting import to_alphanumeric, to_text

LAND_ROLES = ("set", "bullet1", "bullet2", "land1", "land2")
LAND_TRUTH_COLUMN = "samesource"
BULLET_TRUTH_COLUMN = "same_barrel"


def find_land_columns(columns: pd.Index) -> dict[str, str] | None:
    """Return the column name for each of `LAND_ROLES`, or None if a role other than "set" has no column.

    Names are matched without regard to case, spaces and punctuation, so "Bullet 1" has the role "bullet1".
    """
    names_by_key = {to_alphanumeric(name).casefold(): name for name in columns.tolist()}
    names_by_role = {role: names_by_key[role] for role in LAND_ROLES if role in names_by_key}
    return names_by_role if set(LAND_ROLES[1:]) <= set(names_by_role) else None


def parse_land_numbers(texts: pd.Series) -> np.ndarray:
    """Return the last integer in each text, as a float; NaN where there is none."""
    return texts.str.extract(r"(\d+)\D*$")[0].to_numpy(float)


def find_self_comparisons(cases: pd.DataFrame, columns: Mapping[str, str]) -> np.ndarray:
    """Return the mask of the `cases` that compare a land with itself. `columns` maps roles to column names.

    The mask depends on the table alone, so every model and every cohort of a study excludes the same cases.
    """
    if not all(role in columns for role in LAND_ROLES[1:]):
        return np.zeros(len(cases), bool)

    def compare_columns(kind: str) -> np.ndarray:
        """Return the mask of the cases with the same `kind`, "bullet" or "land", on both sides."""
        pair = [cases.iloc[:, find_name_index(columns[f"{kind}{side}"], cases.columns, "column")] for side in (1, 2)]
        codes, values = pd.factorize(pd.concat(pair, ignore_index=True))
        texts = pd.Series([to_text(value) for value in values], dtype=object)
        keys, _ = pd.factorize(parse_land_numbers(texts) if kind == "land" else texts)
        first, second = np.append(keys, -1)[codes].reshape(2, -1)  # The code -1 is a missing value.
        return (first == second) & (first >= 0)

    try:
        return compare_columns("bullet") & compare_columns("land")
    except InputError:  # A column is absent, which `get_land_notes` reports.
        return np.zeros(len(cases), bool)
