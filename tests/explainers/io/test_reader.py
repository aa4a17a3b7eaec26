"""Reading tables: formats, headers, number formats, quotes and non-data rows."""

import bz2
import gzip
import io
import lzma
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from explainers import InputError, Reading, read_table

CLEAN_CSV = "name,größe,count,sealed,y\nä 1,1.5,3,true,no\nb,-2.25,1200,false,yes\nc,,5,true,no\nd,1234.5,7,false,yes\n"
EXPECTED = pd.read_csv(io.StringIO(CLEAN_CSV)).set_axis(range(1, 5))
GERMAN_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")


def make_zip(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", data)
    return buffer.getvalue()


def make_workbook_bytes(**options):
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        pd.DataFrame([["Read me first"]]).to_excel(writer, sheet_name="Notes", header=False, index=False)
        EXPECTED.to_excel(writer, sheet_name="Data", index=False, **options)
        if options:
            writer.sheets["Data"]["A1"] = "Measurements"
    return buffer.getvalue()


FILE_VARIANTS = {
    "clean": CLEAN_CSV,
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "bars": CLEAN_CSV.replace(",", "|"),
    "semicolons and decimal commas": GERMAN_CSV,
    "thousands": GERMAN_CSV.replace("1200", "1.200").replace("1234,5", "1.234,5"),
    "quoted thousands": CLEAN_CSV.replace("1200", '"1,200"').replace("1234.5", '"$1,234.50"'),
    "byte-order mark": CLEAN_CSV.encode("utf-8-sig"),
    "utf-16": CLEAN_CSV.encode("utf-16"),
    "windows-1252": GERMAN_CSV.encode("cp1252"),
    "windows line ends": CLEAN_CSV.replace("\n", "\r\n"),
    "padded": CLEAN_CSV.replace(",", " ,  "),
    "quoted after a space": CLEAN_CSV.replace(",yes", ', "yes"'),
    "empty rows": "\n" + CLEAN_CSV.replace("\nb", "\n\n,,,,\n  \nb") + ",,,,\n",
    "empty columns": CLEAN_CSV.replace("\n", ",,\n"),
    "title": "Measurements, lab 3\r\n\r\n" + CLEAN_CSV,
    "padded title": "sep=;\nMeasurements;;;;\nExported;today;;;\n;;;;\n" + GERMAN_CSV,
    "footer": CLEAN_CSV + "Total,1233.75,1215,,\nMade by our lab\n",
    "repeated header": CLEAN_CSV.replace("\nc", "\nname,größe,count,sealed,y\nc"),
    "units below the header": CLEAN_CSV.replace("y\n", "y\n,mm,pieces,,\n", 1),
    "dashes below the header": CLEAN_CSV.replace("y\n", "y\n----,-,-,,\n", 1),
    "spellings": CLEAN_CSV.replace("c,,", "c,N/A,").replace("true", "TRUE").replace("-2", "−2"),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "bzip2": bz2.compress(CLEAN_CSV.encode()),
    "xz": lzma.compress(CLEAN_CSV.encode()),
    "zip": make_zip(CLEAN_CSV),
    "zipped excel": make_zip(make_workbook_bytes()),
    "zipped parquet": make_zip(EXPECTED.to_parquet()),
    "excel": make_workbook_bytes(),
    "excel with a title": make_workbook_bytes(startrow=2, startcol=1),
    "parquet": EXPECTED.to_parquet(),
}


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(data, **reading):
        (tmp_path / "table").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_table(tmp_path / "table", Reading(**reading))

    return write_and_read


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_all_file_variants_parse_to_same_frame(read_content, variant):
    pd.testing.assert_frame_equal(read_content(FILE_VARIANTS[variant]), EXPECTED, check_exact=True)


def test_floats_round_trip_exactly(read_content):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)) * [1e-7, 1e9], range(1, 501), ["a", "b"])
    for options in ({}, {"sep": ";", "decimal": ","}):
        pd.testing.assert_frame_equal(read_content(frame.to_csv(index=False, **options)), frame, check_exact=True)


@pytest.mark.parametrize("text", ["1,2.5,a\n2,3.5,b\n", "39, State-gov, ?\n50, Private, 3\n", "a,x\nb,y\na,y\nb,x\n"])
def test_headerless_table_raises_unless_header_is_false(read_content, text):
    with pytest.raises(InputError, match="header=False"):
        read_content(text)
    assert len(read_content(text, header=False)) == text.count("\n")


def test_column_names_come_from_names_or_header(read_content):
    assert read_content("1,2\n3,4\n", names=("a", "b")).b.tolist() == [2, 4]
    assert list(read_content("400,410\n3,4\n", header=True)) == ["400", "410"]
    assert list(read_content('"a" "b"\n"r1" 1 2\n"r2" 3 4\n"r3" 5 6\n')) == ["column1", "a", "b"]  # R's write.table


def test_ambiguous_decimal_mark_raises(read_content):
    with pytest.raises(InputError, match="'1,234'.*Reading.decimal"):
        read_content("a;b\n1,234;x\n2,500;y\n")
    assert [read_content("a;b\n1,234;x\n2,500;y\n", decimal=mark).a[1] for mark in ",."] == [1.234, 1234]


def test_common_unit_suffix_is_stripped(read_content):
    assert read_content("x,y\n" + "".join(f"{i}.5 mm,{i % 2 * 2 + 2}WD\n" for i in range(20))).loc[2].tolist() == [
        1.5,
        "4WD",
    ]


def test_missing_token_is_reported_only_in_text_columns(read_content):
    table = read_content("region,colour,size\nEU,red,1\nNA,,NA\nAS,blue,3\n")
    assert table.loc[2].isna().all()
    assert table.attrs["notes"] == ("Read 'NA' as missing in region. If that is a level, spell it another way.",)


def test_last_row_with_level_average_is_not_a_footer(read_content):
    table = read_content("quality,size\n" + "good,1\npoor,2\naverage,3\n" * 4 + "Total,24\n")
    assert table.quality.tolist() == ["good", "poor", "average"] * 4


def test_ids_with_leading_zeros_stay_text(read_content):
    assert read_content("id,x\n007,1\n010,2\n").id.tolist() == ["007", "010"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("just\nwords\n", "does not look like a table"),
        ("a,b,c\n" + "1,2,3\n" * 20 + "1,2,3,4\n", "line 22.*4 cells where the table has 3"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        (bytes(range(256)), "not a table"),
        (gzip.compress(CLEAN_CSV.encode())[:40], "complete"),
        (make_zip(CLEAN_CSV)[:39] + b"\xff" + make_zip(CLEAN_CSV)[40:], "cannot be unpacked"),
        (make_workbook_bytes()[:900], "cannot be read"),
        (b"PAR1 nothing", "cannot be read"),
        (b"\xd0\xcf\x11\xe0old", "xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_invalid_file_raises_with_cause(read_content, data, message):
    with pytest.raises(InputError, match=message):
        read_content(data)


def make_long_csv(**replaced_rows):
    """Return 1,000 rows with `replaced_rows` substituted. Line 1 is the header, so `row301` is line 302."""
    rows = {f"row{i}": f"{i},{i % 7}.5,part {i % 3}" for i in range(1, 1001)} | replaced_rows
    return "n,x,part\n" + "\n".join(rows.values()) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        make_long_csv(row301='301,1.5,"open'),
        make_long_csv(row301='"301,1.5,open'),
        make_long_csv(row301='301,"1.5,open'),
        make_long_csv(row301='301,1.5, "open'),
        make_long_csv(row301='301,1.5,"open', row700='700,1.5,"again'),
        make_long_csv(row301='301,1.5,"open', row302='302,1.5,12"'),
        make_long_csv(row301='301,1.5,"open', row700='700,1.5,"closed"'),
        make_long_csv(row301='301,1.5,"open').replace("\n", "\r\n"),
        make_long_csv(row301='301,1.5,"open').replace(" ", "").replace(",", " "),
    ],
    ids=range(9),
)
def test_unclosed_quote_error_names_line(read_content, text):
    with pytest.raises(InputError, match="line 302 of table, a quote opens"):
        read_content(text)


def test_unclosed_quote_at_start_of_long_file_error_names_line(read_content):
    with pytest.raises(InputError, match="line 3 of table, a quote opens"):
        read_content('n,part\n1,a\n2,"b\n' + "3,c d\n" * 50_000)


def test_multiline_cell_and_embedded_quote_are_text(read_content):
    table = read_content(make_long_csv(row5='5,1.5,"Dear ""Sir"",\nthanks, again, Ann"', row9='9,1.5,12" pipe'))
    assert table.part[[5, 9]].tolist() == ['Dear "Sir",\nthanks, again, Ann', '12" pipe']
    assert len(table) == 1000
    assert table.attrs["notes"] == ("Read quoted text of several lines as 1 cell, from line 6.",)


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("hash", ["-8353783743403117368", "-8353783743403117369", "5"]),
        ("hash", [*map(str, range(250)), "1234567890123456789", "1234567890123456788"]),
        ("customer", ["9007199254740993", "9007199254740992", "9007199254740993"]),
        ("code", [*map(str, range(250)), "007"]),
        ("Sample ID", ["3.1", "3.10", "3.2"]),
    ],
)
def test_ids_keep_raw_text(read_content, name, ids):
    assert read_content(f"{name},x\n" + "".join(f"{text},1.5\n" for text in ids))[name].tolist() == ids


def test_large_parquet_integers_are_not_rounded(read_content):
    integers = [2**60 + 1, 2**60 + 2]
    columns = {"gaps": [*integers, None], "decimals": [*map(Decimal, integers), None], "price": [Decimal("1.10")] * 3}
    pyarrow.parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    table = read_content(buffer.getvalue())
    assert table.gaps[:2].tolist() == table.decimals[:2].tolist() == [str(number) for number in integers]
    assert table.price.tolist() == [1.1] * 3


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        ([f"{i}k" for i in range(1, 13)], list(range(1, 13)), "Read as numbers with a unit: x (k)."),
        (["$5", "$6.5"], [5, 6.5], "Read as numbers with a unit: x ($)."),
        (["12%", "50%"], [0.12, 0.5], "Read percentages as fractions in x: '12%' is 0.12."),
        (["1", "(2.5)", "3-"], [1, -2.5, -3], "Read brackets or a last minus as negative in x: '(2.5)' is -2.5."),
        (["1'200", "3"], [1200, 3], 'Read digits in groups as thousands in x: "1\'200" is 1200.'),
        (["1,5", "3"], [1.5, 3], "Read commas as decimal marks in x: '1,5' is 1.5."),
        (["１２", "５０％"], [12, 0.5], "Read percentages as fractions in x: '５０％' is 0.5."),
        (["１２", "（５）"], [12, -5], "Read brackets or a last minus as negative in x: '（５）' is -5."),
        (["１２", "-"], [12, np.nan], "Read a dash or a word among numbers as missing in x: '-' is missing."),
        (["1", "none"], [1, np.nan], "Read a dash or a word among numbers as missing in x: 'none' is missing."),
    ],
)
def test_number_conversion_is_reported_in_a_note(read_content, cells, values, note):
    table = read_content("x;y\n" + "".join(f"{cell};a\n" for cell in cells))
    np.testing.assert_array_equal(table.x, values)
    assert table.attrs["notes"] == (note,)


@pytest.mark.parametrize(
    "cells",
    [["5'11", "6'2"], ["10²", "3"], ["$5", "€6"], ["5$3", "4"], [*(f"{i}m" for i in range(250)), "3km"]],
    ids=lambda cells: cells[0],
)
def test_number_lookalikes_stay_text(read_content, cells):
    assert read_content("x;y\n" + "".join(f"{cell};a\n" for cell in cells)).x.tolist() == cells


@pytest.mark.parametrize(
    ("variant", "note"),
    [
        ("title", "Left out a line above the table: 'Measurements lab 3'."),
        ("repeated header", "Left out 1 repeat of the header."),
        ("empty rows", "Left out 1 empty row within the table."),
        ("footer", "Left out a row below the table: 'Total'."),
        ("units below the header", "Read as numbers with a unit: größe (mm), count (pieces)."),
    ],
)
def test_skipped_row_is_reported_in_a_note(read_content, variant, note):
    assert note in read_content(FILE_VARIANTS[variant]).attrs["notes"]


def test_skipped_lines_are_counted_in_one_note(read_content):
    (note,) = read_content(make_long_csv(**{f"row{i}": f"page {i}" for i in range(50, 1000, 50)})).attrs["notes"]
    assert note.startswith("Left out 19 lines that are not part of the table: 'page 50'")


@pytest.mark.parametrize(
    "last_row",
    [",{x},{y},", "Gesamt,{x},{y},", ",{x:.3g},,", ",{mean_x:.4f},{mean_y},", ",{x},{y},\n,{mean_x},{mean_y},"],
)
def test_total_row_is_skipped_regardless_of_label(read_content, last_row):
    rng = np.random.default_rng(0)
    body = pd.DataFrame({"n": range(40), "x": rng.normal(9, 2, 40).round(2), "y": rng.integers(9, size=40), "c": "a"})
    last_row = last_row.format(x=body.x.sum(), y=body.y.sum(), mean_x=body.x.mean(), mean_y=body.y.mean())
    table = read_content(body.to_csv(index=False) + last_row + "\n")
    pd.testing.assert_frame_equal(table, body.set_axis(range(1, 41)))
    assert "sums or means" in table.attrs["notes"][0]


@pytest.mark.parametrize(
    "rows",
    [
        ["1,10", "2,20", "3,30"],
        ["-1,-1", "1,1", "-1,1", "1,-1", "0,0"],
        ["1,a", "2,b", "3,a", "6,b"],
        [f"{2**i},{3 * 2**i}" for i in range(12)],
    ],
)
def test_last_row_equal_to_sum_by_chance_is_retained(read_content, rows):
    assert len(read_content("x,y\n" + "\n".join(rows))) == len(rows)


@pytest.mark.parametrize(
    "data",
    ["a,b\n,\n,\n", "a,b\nNA,NA\nNA,NA\n", ",,\n,,\n", pd.DataFrame({"a": [np.nan], "b": [None]}).to_parquet()],
    ids=range(4),
)
def test_table_without_values_raises(read_content, data):
    with pytest.raises(InputError, match="every cell is empty"):
        read_content(data)


def test_exponent_codes_are_converted_only_if_distinct(read_content):
    assert read_content("seat,y\n1E1,a\n10E0,b\n2E1,a\n").seat.tolist() == ["1E1", "10E0", "2E1"]
    table = read_content("dose,y\n1e3,a\n500,b\n")
    assert table.dose.tolist() == [1000, 500]
    assert table.attrs["notes"] == ("Read an E as a power of ten in dose: '1e3' is 1000.",)


def test_first_row_with_level_is_not_a_unit_row(read_content):
    table = read_content("a,b,y\nunknown,unknown,no\n" + "1,2,yes\n3,5,no\n" * 9)
    assert table.loc[1].tolist() == ["unknown", "unknown", "no"]


@pytest.mark.parametrize(
    ("last_row", "is_data"),
    [("Total,7,1", True), ("Average,9,0", True), ("Total,10,1", False), ("Mean,3.3,0.3", False), ("Total,,", False)],
)
def test_row_labelled_total_is_skipped_only_if_values_match(read_content, last_row, is_data):
    table = read_content(f"firm,a,y\nShell,2,0\nBP,3,1\nEsso,5,0\n{last_row}\n")
    assert len(table) == 3 + is_data
    assert table.attrs["notes"][0].startswith("Kept the row" if is_data else "Left out a row below")


UNIT_HEADER = "city,amount,visits,y\n"
UNIT_BODY = "Oslo,1.5,3,no\nRome,2.5,4,yes\nBern,7.25,9,no\n"


@pytest.mark.parametrize("unit_row", [",$,,", ",$,-,", "-,$,-,-", "NA,$,NA,NA"])
@pytest.mark.parametrize(
    ("body", "file_count"),
    [(UNIT_BODY, 1), (UNIT_BODY, 2), (UNIT_BODY.replace("2.5", "-"), 1), ("Oslo,1.5,3,no\n", 1)],
    ids=["plain", "concatenated", "dash as missing value", "single row"],
)
def test_row_with_a_single_unit_is_not_data(read_content, unit_row, body, file_count):
    table = read_content(f"{UNIT_HEADER}{unit_row}\n{body}" * file_count)
    pd.testing.assert_frame_equal(table, read_content(UNIT_HEADER + body * file_count))
    assert "Left out the row below the header, which holds units." in table.attrs["notes"]
    assert "Read as numbers with a unit: amount ($)." in table.attrs["notes"]


@pytest.mark.parametrize("row", ["name,$,,", "name,kg,-,", ",$,1,", ",$,3,", ",°C,1/s,"])
def test_ambiguous_unit_row_raises(read_content, row):
    with pytest.raises(InputError, match="row below the header could hold units or data: '.+' in amount"):
        read_content(f"{UNIT_HEADER}{row}\n{UNIT_BODY}")


@pytest.mark.parametrize("row", ["Graz,unknown,,", "Graz,unknown,5,", "Graz,$5,-,", ",$,-,no", "Graz,-,-,"])
def test_first_row_with_text_or_dash_among_numbers_is_data(read_content, row):
    assert len(read_content(f"{UNIT_HEADER}{row}\n{UNIT_BODY}")) == 4


def test_error_names_line_with_nul_character(tmp_path):
    (tmp_path / "t.csv").write_text("city,amount\nOslo,1.5\nRo\0me,2.5\n")
    with pytest.raises(InputError, match="line 3 has a NUL character"):
        read_table(tmp_path / "t.csv")
