"""Parse the x3p container of ISO 25178-72: a zip with `main.xml` and a matrix of heights."""

import hashlib
import lzma
import math
import posixpath
import zipfile
import zlib
from array import array
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError, XMLParser

import numpy as np

from explainers.core.errors import InputError, summarize_error
from explainers.core.limits import MAX_SCAN_MB, check_limit

DTYPES = {"I": "<i2", "L": "<i4", "F": "<f4", "D": "<f8"}
FIELD_PARENTS = {"CX", "CY", "CZ", "MatrixDimension", "DataLink"}
# zipfile raises RuntimeError for an encrypted member, and expat raises LookupError for an unknown encoding.
PARSE_ERRORS = (ValueError, OSError, EOFError, RuntimeError, LookupError, ParseError)
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True, eq=False)
class X3pSurface:
    """The content of an x3p file, in the file's own units and row order.

    `values` has shape (SizeY, SizeX), with NaN at invalid points. A height is `value * z_increment + z_offset`.
    """

    values: np.ndarray
    x_increment: float
    y_increment: float
    z_increment: float
    z_offset: float
    is_integer: bool
    has_valid_checksums: bool


class _MainXml:
    """An `XMLParser` target that keeps the fields by "parent/tag", and the `DataList` without building its elements."""

    def __init__(self) -> None:
        self.fields: dict[str, str] = {}
        self.data_list = array("d")
        self._open_tags = [""]
        self._text = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open_tags.append(tag.rpartition("}")[2])
        self._text = ""

    def data(self, text: str) -> None:
        self._text += text

    def end(self, tag: str) -> None:
        local_name = self._open_tags.pop()
        text = self._text.strip()
        if local_name == "Datum":
            self.data_list.append(float(text) if text else math.nan)
        elif text and self._open_tags[-1] in FIELD_PARENTS:
            self.fields[f"{self._open_tags[-1]}/{local_name}"] = text

    def get_number(self, field: str, default: float | None = None) -> float:
        text = self.fields.get(field)
        if text is None:
            if default is None:
                raise ValueError(f"main.xml has no {field}")
            return default
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise ValueError(f"{field} must be a finite number with a decimal point; got {text[:40]!r}")
        return value

    def get_size(self, axis: str, default: int | None = None) -> int:
        size = self.get_number(f"MatrixDimension/Size{axis}", default)
        if size < 1 or size != int(size):
            raise ValueError(f"Size{axis} must be a positive integer; got {size:g}")
        return int(size)


class _Container:
    """The members of an x3p archive, by paths relative to `main.xml`, in any letter case and with either separator."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {_normalize_path(member.filename): member for member in archive.infolist()}
        candidates = [path for path in self._members if posixpath.basename(path) == "main.xml"]
        if not candidates:
            raise ValueError("the archive has no main.xml")
        self._directory = posixpath.dirname(min(candidates, key=lambda path: ("__macosx" in path, path.count("/"))))
        self.has_valid_checksums = True

    def read_member(self, link: str, expected_md5: str | None = None) -> bytes:
        """Return the content at the path `link`. A mismatch with `expected_md5` only clears `has_valid_checksums`."""
        member = self._members.get(_normalize_path(f"{self._directory}/{link}"))
        if member is None:
            raise ValueError(f"main.xml links to {link[:80]!r}, which is not in the archive")
        with self._archive.open(member) as file:
            content = file.read(member.file_size)  # The declared size also bounds the decompression.
        if expected_md5 and hashlib.md5(content, usedforsecurity=False).hexdigest() != expected_md5.lower():
            self.has_valid_checksums = False
        return content


def _normalize_path(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/").lstrip("/")).casefold()


def read_x3p(path: Path, name: str) -> X3pSurface:
    """Read the x3p file at `path`. Raises an `InputError` that calls it `name` if it is damaged or too large."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InputError(f"{name} is no x3p file, or is cut short. Copy it again.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or summarize_error(error)}.") from None
    with archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
        check_limit(unpacked_bytes / 1e6, "MB", f"Unpacked, {name}", MAX_SCAN_MB)
        try:
            return _read_surface(_Container(archive), name)
        except InputError:
            raise
        except (*PARSE_ERRORS, *ARCHIVE_ERRORS) as error:
            raise InputError(f"{name} cannot be read as an x3p file: {summarize_error(error)}.") from None


def _parse_main_xml(content: bytes) -> _MainXml:
    def parse(source: bytes | str) -> _MainXml:
        xml = _MainXml()
        parser = XMLParser(target=xml)
        parser.feed(source)
        parser.close()
        return xml

    try:
        return parse(content)
    except ParseError:  # Some instruments write Latin-1 and declare UTF-8. A str overrides the declaration.
        return parse(content.removeprefix(b"\xef\xbb\xbf").decode("latin-1"))


def _read_surface(container: _Container, name: str) -> X3pSurface:
    xml = _parse_main_xml(container.read_member("main.xml"))
    for field in ("CX/AxisType", "CY/AxisType"):
        if xml.fields.get(field, "I") != "I":
            raise ValueError(f"{field} must be 'I', a regular grid; got {xml.fields[field][:40]!r}")
    if (layer_count := xml.get_size("Z", default=1)) != 1:
        raise ValueError(f"SizeZ must be 1, a single layer; got {layer_count}")
    column_count, row_count = xml.get_size("X"), xml.get_size("Y")
    values = _read_values(container, xml)
    if len(values) > column_count * row_count:
        raise InputError(f"{name} holds more heights than the {column_count} × {row_count} that it states.")
    if len(values) < column_count * row_count:
        raise ValueError(f"it states {column_count} × {row_count} heights and holds {len(values):,}")
    if link := xml.fields.get("DataLink/ValidPointsLink"):
        bits = np.frombuffer(container.read_member(link, xml.fields.get("DataLink/MD5ChecksumValidPoints")), np.uint8)
        if 8 * len(bits) < len(values):
            raise ValueError(f"ValidPointsLink has {8 * len(bits):,} bits for {len(values):,} heights")
        values[np.unpackbits(bits, count=len(values), bitorder="little") == 0] = np.nan
    return X3pSurface(
        values.reshape(row_count, column_count),
        x_increment=xml.get_number("CX/Increment"),
        y_increment=xml.get_number("CY/Increment"),
        z_increment=xml.get_number("CZ/Increment", default=1),
        z_offset=xml.get_number("CZ/Offset", default=0),
        is_integer=xml.fields.get("CZ/DataType") in ("I", "L"),
        has_valid_checksums=container.has_valid_checksums,
    )


def _read_values(container: _Container, xml: _MainXml) -> np.ndarray:
    """Return the stored values as a flat, writable float64 array."""
    link = xml.fields.get("DataLink/PointDataLink")
    if link is None:
        if not xml.data_list:
            raise ValueError("main.xml has neither a PointDataLink nor a DataList")
        return np.array(xml.data_list)
    data_type = xml.fields.get("CZ/DataType", "")
    if data_type not in DTYPES:
        raise ValueError(f"CZ/DataType must be one of {', '.join(DTYPES)}; got {data_type[:40]!r}")
    content = container.read_member(link, xml.fields.get("DataLink/MD5ChecksumPointData"))
    with np.errstate(invalid="ignore"):  # Converting a signalling NaN raises the invalid flag.
        return np.frombuffer(content, DTYPES[data_type]).astype(float)
