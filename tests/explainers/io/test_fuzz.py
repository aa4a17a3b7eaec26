"""Corrupt and irregular files give a table or an InputError, and no row is skipped without a note.

Set LIMEWOOD_FUZZ_SEEDS to run more seeds than the default.
"""

import bz2
import faulthandler
import gzip
import io
import lzma
import os
import random
import re
import zipfile

import openpyxl
import pandas as pd
import pytest

from explainers import InputError, Reading, read_table
from explainers.studies.construction.column_roles import guess_columns

SEED_COUNT = int(os.environ.get("LIMEWOOD_FUZZ_SEEDS", "60"))
EDGE_CASE_CELLS = [
    *["", " ", "NA", "-", "Total", "average", "a remark", "# comment", "true", "=1+", "é", "１２", "½", "1e999", "inf"],
    *["1,234", "1.234", "1,5", "12%", "$3", "€4", "(5)", "6-", "7 kg", "007", "9" * 30, "9" * 400, "+", ".", "1e", "%"],
    *['"', '""', '"open', 'shut"', '"a,b"', '"a\nb"', ",", ";", "\t", "\n", "\r", "\ufeff", "\u00a0", "\u2028"],
]
READINGS = [Reading(), Reading(), Reading(header=True), Reading(header=False), Reading(decimal=",")]
SKIPPED_ROWS_NOTE = re.compile(r"Left out (a|the|\d+) (?:line|row|last row)")


def make_random_rows(rng, edge_case_count):
    """Return a header and rows that each have a marker such as R7R, with `edge_case_count` cells replaced."""
    generators = [
        lambda: rng.randrange(50),
        lambda: round(rng.gauss(0, 9), 3),
        lambda: rng.choice(["red", "dark blue"]),
    ]
    edge_cases = rng.sample(EDGE_CASE_CELLS, 2)
    columns = rng.choices([*generators, *generators, lambda: rng.choice(edge_cases)], k=rng.randint(1, 4))
    rows = [[f"c{j}" for j in range(len(columns))]]
    rows += [[generate() for generate in columns] for _ in range(rng.choice([1, 2, 5, 30, 230]))]
    for _ in range(edge_case_count):
        rng.choice(rows)[rng.randrange(len(columns))] = rng.choice(EDGE_CASE_CELLS)
    marker_index = rng.randint(0, len(columns))
    for i, row in enumerate(rows):
        row.insert(marker_index, f"R{i}R" if i else "mark")
    return rows


def to_csv(rows, rng):
    separator = rng.choice([",", ";", "\t", "|", ", "])
    text = rng.choice(["\n", "\r\n"]).join(separator.join(map(str, row)) for row in rows)
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def to_excel(rows, rng):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def to_parquet(rows, rng):
    frame = pd.DataFrame(rows[1:]).add_prefix("c")
    mixed = [name for name in frame if frame[name].dtype == object]
    return frame.astype(dict.fromkeys(mixed, str)).to_parquet(compression=rng.choice([None, "snappy"]))


def make_zip(parts, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in parts.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def to_compressed(rows, rng):
    data = rng.choice([to_csv, to_csv, to_excel, to_parquet])(rows, rng)
    method = rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
    compressors = [lambda data: gzip.compress(data, mtime=0), bz2.compress, lambda data: lzma.compress(data, preset=0)]
    return rng.choice(compressors)(data) if rng.random() < 0.5 else make_zip({"table": data}, method)


def corrupt_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        length = rng.choice([0, 1, 1, 1, 1, 8, len(data)])
        data[start : start + length] = rng.choice([rng.randbytes(min(length, 8)), b"9" * min(length, 8), b'"', b""])
    return bytes(data)


def corrupt_zip_member(data, rng):
    """Return a valid zip archive in which one member of `data` is corrupt."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice(["xl/worksheets/sheet1.xml", rng.choice(list(parts))])
    return make_zip(parts | {name: corrupt_bytes(parts[name], rng)})


@pytest.fixture
def try_read(tmp_path):
    def write_and_read(data, reading, seed):
        """Return the table, or None for an InputError. A hang ends the test run with a traceback."""
        (tmp_path / "table").write_bytes(data)
        faulthandler.dump_traceback_later(60, exit=True, file=2)
        try:
            table = read_table(tmp_path / "table", reading)
            guess_columns(table)
            return table
        except InputError:
            return None
        except Exception as error:
            raise AssertionError(f"Seed {seed} raised {error!r}") from error
        finally:
            faulthandler.cancel_dump_traceback_later()

    return write_and_read


@pytest.mark.parametrize("serialize", [to_csv, to_excel, to_parquet, to_compressed])
@pytest.mark.slow
@pytest.mark.lowest
def test_every_skipped_row_is_reported_in_a_note(try_read, serialize):
    parsed_count = 0
    for seed in range(SEED_COUNT):
        rng = random.Random(seed)
        rows = make_random_rows(rng, edge_case_count=rng.choice([0, 1, 2, 6]))
        table = try_read(serialize(rows, rng), rng.choice(READINGS), seed)
        if table is None:
            continue
        parsed_count += 1
        markers = [set(re.findall(r"R\d+R", " ".join(map(str, row)))) for row in table.to_numpy().tolist()]
        notes = " ".join(table.attrs["notes"])
        skipped_count = sum(int(number) if number.isdigit() else 1 for number in SKIPPED_ROWS_NOTE.findall(notes))
        retained_count = len(set().union(*markers)) if "several lines" in notes else sum(map(bool, markers))
        assert retained_count + skipped_count >= len(rows) - 1, f"Seed {seed}"
    assert parsed_count > SEED_COUNT / 3


@pytest.mark.parametrize("serialize", [to_csv, to_excel, to_parquet, to_compressed])
def test_corrupt_file_is_parsed_or_raises_input_error(try_read, serialize):
    error_count = 0
    for seed in range(SEED_COUNT):
        rng = random.Random(seed)
        corrupt = rng.choice([corrupt_bytes, corrupt_zip_member]) if serialize is to_excel else corrupt_bytes
        error_count += (
            try_read(corrupt(serialize(make_random_rows(rng, edge_case_count=1), rng), rng), rng.choice(READINGS), seed)
            is None
        )
    assert error_count > SEED_COUNT / 10
