"""Parse formatted numbers: either decimal mark, digit groups, accounting negatives, currencies and units."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from explainers.core import options
from explainers.core.errors import InputError

NUMERIC_MISSING_TOKENS = ("-", "--", "–", "—", ".", "none", "missing")  # Missing only in a numeric column.
CURRENCIES = "$€£¥"
TEMPLATE = r"^[+-]?(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?%?$"
NUMBER_PATTERNS = {".": TEMPLATE.format(mark=r"\.", group=","), ",": TEMPLATE.format(mark=",", group=r"\.")}
ANY_NUMBER = "|".join(NUMBER_PATTERNS.values())
GAP = "[\\s\u00a0\u2009\u202f'’]"  # A space or an apostrophe between digit groups.
# Text such as 1 2, 5'11, 5$3 and 10², which would become a wrong number if its formatting were stripped.
NUMBER_LOOKALIKE = rf"\d{GAP}+(\d{{1,2}}|\d{{4,}})(\D|$)|\d['’]$|\d{GAP}*[{CURRENCIES}]{GAP}*\d|[²³¹⁰⁴-⁹]"
NUMBER_WITH_UNIT = r"^[-+−]?\d[\d.,]*\s?(?P<unit>[\pL°][\pL°/²³]{0,5})$"
HEAD_CELL_COUNT = 200  # Tests run on this many cells first, to reject a column cheaply.
MAX_SUFFIXED_LEVEL_COUNT = 10  # So few distinct values, such as 2WD and 4WD, are levels and have no unit.


def is_all_matching(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Return whether the regular expression `pattern` occurs in every non-null cell."""
    parts = [cells[:HEAD_CELL_COUNT], cells] if len(cells) > HEAD_CELL_COUNT else [cells]
    return all(pc.all(pc.match_substring_regex(part, pattern)).as_py() is not False for part in parts)


def find_first_match(cells: pa.ChunkedArray, pattern: str) -> int | None:
    """Return the index of the first cell in which the regular expression `pattern` occurs, or None."""
    index = pc.index(pc.match_substring_regex(cells, pattern), True).as_py()
    return None if index < 0 else index


def mask_tokens(cells: pa.ChunkedArray, tokens: Iterable[str]) -> pa.ChunkedArray:
    """Replace by null the `cells` that equal one of the lower-case `tokens`, ignoring ASCII letter case."""
    token_mask = pc.is_in(pc.ascii_lower(cells), pa.array(list(tokens)))
    return pc.if_else(token_mask, pa.scalar(None, pa.string()), cells) if pc.any(token_mask).as_py() else cells


def detect_numeric_cells(cells: Iterable[str]) -> list[bool]:
    """Return, for each of `cells`, whether it is a number with either decimal mark."""
    stripped = _strip_number_formatting(pa.array(list(cells), pa.string()))
    return pc.fill_null(pc.match_substring_regex(stripped, ANY_NUMBER), False).to_pylist()


def _strip_number_formatting(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove currency signs, spaces and apostrophes from `cells`, and write each negative with a leading hyphen.

    `NUMERIC_MISSING_TOKENS` become null, and a cell that matches `NUMBER_LOOKALIKE` is unchanged.
    """
    stripped = pc.replace_substring(pc.utf8_normalize(mask_tokens(cells, NUMERIC_MISSING_TOKENS), "NFKC"), "−", "-")
    stripped = pc.replace_substring_regex(stripped, f"{GAP}|[{CURRENCIES}]", "")
    stripped = pc.replace_substring_regex(stripped, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    return pc.if_else(pc.match_substring_regex(cells, NUMBER_LOOKALIKE), cells, stripped)


@dataclass(frozen=True)
class NumericText:
    """The text of a column whose cells are all numbers.

    `stripped` is the text without formatting, and `possible_marks` has the decimal marks that fit every cell.
    `direct_values` has the floats if the text could be cast without any stripping.
    """

    stripped: pa.ChunkedArray
    possible_marks: str
    unit: str = ""
    direct_values: pa.ChunkedArray | None = None

    def resolve_decimal_mark(self, decimal: str | None, column_name: str) -> str:
        """Return the only decimal mark that fits, or else `decimal`.

        Raises `InputError` if `decimal` is None and the values depend on the mark.
        """
        if len(self.possible_marks) == 1:
            return self.possible_marks
        if decimal is None and (index := find_first_match(self.stripped, "[.,]")) is not None:
            raise InputError(
                f"In column {column_name!r}, {self.stripped[index].as_py()!r} could have a decimal mark or a thousands "
                "separator. Set " + options.DECIMAL + " to the mark that the file uses."
            )
        return decimal or "."

    def to_floats(self, mark: str) -> pa.ChunkedArray:
        """Parse the text with the decimal `mark`. Percentages become fractions."""
        if self.direct_values is not None and mark == ".":
            return self.direct_values
        digits = pc.replace_substring(self.stripped, "." if mark == "," else ",", "")
        numbers = pc.cast(pc.utf8_rtrim(pc.replace_substring(digits, ",", "."), "%"), pa.float64())
        return pc.if_else(pc.ends_with(digits, "%"), pc.divide(numbers, 100.0), numbers)


def detect_unformatted_numbers(cells: pa.ChunkedArray) -> NumericText | None:
    """Return `cells` as numeric text if they can be cast directly to floats, or else None."""
    try:
        pc.cast(cells[:HEAD_CELL_COUNT], pa.float64())  # A failing cast is slow, so a few cells are tried first.
        values = pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        return None
    marks = ".," if is_all_matching(cells, NUMBER_PATTERNS[","]) else "."
    return NumericText(cells, marks, direct_values=values)


def detect_formatted_numbers(cells: pa.ChunkedArray, unit: str) -> NumericText | None:
    """Return `cells` as numeric text after the suffix `unit` and any formatting are stripped.

    Returns None if a cell is not a number, or if the cells differ in their currency or decimal mark.
    """
    cells = pc.utf8_slice_codeunits(cells, 0, -len(unit)) if unit else cells
    if not is_all_matching(_strip_number_formatting(cells.drop_null()[:HEAD_CELL_COUNT]), ANY_NUMBER):
        return None
    currencies = [currency for currency in CURRENCIES if pc.any(pc.match_substring(cells, currency)).as_py()]
    stripped = _strip_number_formatting(cells)
    marks = "".join(mark for mark, pattern in NUMBER_PATTERNS.items() if is_all_matching(stripped, pattern))
    return NumericText(stripped, marks, "".join(currencies) + unit) if marks and len(currencies) < 2 else None


def find_common_unit(cells: pa.ChunkedArray, is_numeric: bool) -> str:
    """Return the unit suffix that all `cells` share, or "".

    `is_numeric` says that the column is known to be numeric, however few distinct values it has.
    """
    non_missing = cells.drop_null()
    if not is_numeric and len(non_missing.unique()) <= MAX_SUFFIXED_LEVEL_COUNT:
        return ""
    units = set(pc.struct_field(pc.extract_regex(non_missing[:HEAD_CELL_COUNT], NUMBER_WITH_UNIT), "unit").to_pylist())
    unit = units.pop() if len(units) == 1 else None
    return unit if unit and pc.all(pc.ends_with(non_missing, unit)).as_py() else ""
