"""Files that exceed the size limits are rejected, in a process with limited memory and CPU time."""

import gzip
import os
import re
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support.helpers import run_limewood_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the resource limits are specific to Linux")
MEGABYTE = b"1,2\n" * 250_000


def set_resource_limits():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))


def write_oversized_file(path):
    path.touch()
    os.truncate(path, 501_000_000)


def write_oversized_zip(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/workbook.xml", "w") as member,
    ):
        for _ in range(510):
            member.write(MEGABYTE)


def write_zipped_workbook(path):
    write_oversized_zip(inner := path.with_name("inner.xlsx"))
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(inner, inner.name)


def write_repetitive_parquet(path):
    text = pa.DictionaryArray.from_arrays(np.zeros(900_000, np.int32), ["x" * 20_000])
    pyarrow.parquet.write_table(pa.table({"text": text, "y": np.zeros(900_000)}), path, store_schema=False)


FILES = {
    "size": (write_oversized_file, "500 MB"),
    "gzip": (lambda path: path.write_bytes(gzip.compress(MEGABYTE) * 5000), "Unpacked.* 500 MB"),
    "zip": (write_oversized_zip, "Unpacked.* 500 MB"),
    "zipped workbook": (write_zipped_workbook, "Unpacked.* 500 MB"),
    "parquet text": (write_repetitive_parquet, "Unpacked.* 500 MB"),
    "rows": (lambda path: path.write_bytes(b"x,y\n" + MEGABYTE * 5), "1,000,000 rows"),
    "parquet rows": (lambda path: pd.DataFrame({"y": np.zeros(1_000_001)}).to_parquet(path), "1,000,000 rows"),
    "features": (
        lambda path: pd.DataFrame(np.eye(20, 501) / 2).add_prefix("x").assign(y=[0, 1] * 10).to_csv(path, index=False),
        "500 features",
    ),
    "classes": (
        lambda path: path.write_text("x,y\n" + "".join(f"{i}.5,c{i % 51}\n" for i in range(510))),
        "50 classes",
    ),
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.slow
def test_error_names_exceeded_limit(tmp_path, kind):
    write_file, limit = FILES[kind]
    write_file(tmp_path / "table")
    assert re.search(
        limit,
        run_limewood_process(
            "explain", tmp_path / "table", "--target", "y", expect_failure=True, preexec_fn=set_resource_limits
        ).stderr,
    )
