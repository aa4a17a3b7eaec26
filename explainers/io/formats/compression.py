"""Read a file that may be compressed, within the limit on file size."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from explainers.core.errors import InputError, summarize_error
from explainers.core.limits import MAX_FILE_BYTES, check_limit, check_unpacked_size

OPENERS_BY_MAGIC: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
ZIP_MAGIC = b"PK\x03\x04"


def read_decompressed(path: Path) -> bytes:
    """Return the content of `path`, decompressed if it is gzip, bzip2 or xz.

    A zip archive is returned unchanged, after the size of its members has been checked.
    """
    try:
        check_limit(path.stat().st_size / 1e6, "MB", path.name)
        data = path.read_bytes()
        for magic, opener in OPENERS_BY_MAGIC.items():
            if data.startswith(magic):
                byte_count = 0
                # Measure first, so that an oversized file is never held in memory.
                with opener(io.BytesIO(data)) as stream:
                    while byte_count <= MAX_FILE_BYTES and (chunk := stream.read(1 << 22)):
                        byte_count += len(chunk)
                    check_unpacked_size(byte_count, path.name)
                    stream.seek(0)
                    data = stream.read()
                break
        if data.startswith(ZIP_MAGIC):
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            check_unpacked_size(sum(member.file_size for member in members), path.name)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} cannot be read: {summarize_error(error)}. Is the file complete?") from None
    if not data:
        raise InputError(f"{path.name} is empty.")
    return data
