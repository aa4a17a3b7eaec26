"""Detect an id column that the cases have and the reference lacks."""

import pandas as pd

from explainers.io.reader import match_column_names
from explainers.io.table import Table
from explainers.studies.construction.column_roles import ID_NAME_PATTERN, guess_columns


def get_id_candidates(cases: Table, reference: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `cases` that `reference` lacks and that have a distinct value in every row."""
    shared_names = match_column_names(list(cases.columns), reference)
    columns = {
        name: column
        for name, column in cases.columns.items()
        if name not in shared_names and column.values.is_unique and not column.values.hasnans
    }
    return Table(columns).to_frame()


def guess_case_id(candidates: pd.DataFrame) -> str | None:
    """Return the column of `candidates` that is an id by its name, such as `id`, or else by its values."""
    names = [name for name in candidates if ID_NAME_PATTERN.fullmatch(name)]
    names = names or [name for name, guess in guess_columns(candidates).items() if guess.role == "id"]
    return next(iter(names), None)
