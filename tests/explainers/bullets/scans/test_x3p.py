"""The x3p container, as ISO 25178-72 defines it."""

import re
import zipfile

import numpy as np
import pytest

import explainers as ex
from explainers.bullets.scans.x3p_format import read_x3p
from tests.support.scans import encode_x3p, make_striae, make_surface, write_archive, write_scan


@pytest.fixture(scope="module")
def heights():
    heights = make_surface(make_striae(1))[:5, :1001]
    heights[1, 3:14] = heights[4, -1] = np.nan
    return heights


def assert_heights(path, expected, tolerance=1e-9):
    scan = ex.read_scan(path)
    np.testing.assert_allclose(scan.heights[::-1], expected, rtol=0, atol=tolerance)
    assert (scan.x_step, scan.y_step, scan.notes) == (1.5625, 1.5625, ())


def replace_in_xml(members, pattern, replacement):
    xml, replacement_count = re.subn(pattern, replacement, members["main.xml"], count=1, flags=re.DOTALL)
    assert replacement_count == 1
    return members | {"main.xml": xml}


@pytest.mark.parametrize("sample", ["sample1", "sample1_bin", "sample4", "sample4_bin"])
def test_opengps_samples_have_the_heights_listed_in_sample1(public_data_directory, sample):
    """Rows 82 to 84: one surface as a DataList and as binary data, in float64 and in int16."""
    directory = public_data_directory / "scans" / "opengps"
    xml = zipfile.ZipFile(directory / "ISO5436-sample1.x3p").read("main.xml").decode()
    data_list = [float(text) for text in re.findall(r"<Datum>(.+?)</Datum>", xml)]
    expected = np.insert(data_list, 7, np.nan).reshape(4, 4)
    result = read_x3p(directory / f"ISO5436-{sample}.x3p", sample)
    tolerance = 5e-4 if result.is_integer else 1e-14
    np.testing.assert_allclose(result.values * result.z_increment + result.z_offset, expected, rtol=0, atol=tolerance)
    assert (result.x_increment, result.y_increment, result.has_valid_checksums) == (0.016016, 0.016016, True)


@pytest.mark.parametrize(
    ("z_type", "z_increment", "tolerance"), [("I", 0.02, 0.01), ("L", 0.001, 5e-4), ("F", 2, 1e-4), ("D", -0.5, 1e-9)]
)
def test_increment_offset_and_valid_points_apply_to_every_data_type(tmp_path, heights, z_type, z_increment, tolerance):
    """Rows 82 and 83."""
    path = write_scan(tmp_path / "a.x3p", heights, z_type=z_type, z_increment=z_increment, z_offset=-70, use_mask=True)
    assert_heights(path, heights, tolerance)


def test_unused_increment_of_x3ptools_is_ignored_with_a_note(tmp_path, heights):
    members = replace_in_xml(encode_x3p(heights), rb"<Increment>1<", b"<Increment>1e-06<")
    scan = ex.read_scan(write_archive(tmp_path / "a.x3p", members))
    np.testing.assert_allclose(scan.heights[::-1], heights)
    assert "z Increment" in scan.notes[0]


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (rb"<Increment>.*?</Increment>", b"", "has no CX/Increment"),
        (rb"<Increment>.*?<", b"<Increment>1,5625e-06<", "CX/Increment must be a finite number.*'1,5625e-06'"),
        (rb"<Increment>1<", b"<Increment>one<", "CZ/Increment must be a finite number.*'one'"),
        (rb"A</AxisType><DataType>D", b"A</AxisType><DataType>Q", "CZ/DataType must be one of I, L, F, D; got 'Q'"),
        (rb"<AxisType>I", b"<AxisType>A", "CX/AxisType must be 'I'"),
        (rb"<SizeZ>1", b"<SizeZ>2", "SizeZ must be 1"),
        (rb"<SizeY>5", b"<SizeY>-5", "SizeY must be a positive integer; got -5"),
        (rb"bindata/data.bin", b"../other.bin", "'../other.bin', which is not in the archive"),
        (rb"bindata/valid.bin", b"md5checksum.hex", "ValidPointsLink has 344 bits for 5,005 heights"),
        (rb"<DataLink>.*</DataLink>", b"", "neither a PointDataLink nor a DataList"),
        (rb"</Record3>", b"", "mismatched tag"),
    ],
)
def test_invalid_field_is_named_in_the_error(tmp_path, heights, pattern, replacement, message):
    """Row 83."""
    members = replace_in_xml(encode_x3p(heights, use_mask=True), pattern, replacement)
    with pytest.raises(ex.InputError, match=f"a.x3p cannot be read as an x3p file: .*{message}"):
        ex.read_scan(write_archive(tmp_path / "a.x3p", members))


def test_archive_from_macos_is_read(tmp_path, heights):
    """Row 84."""
    members = {f"land/{name}": content for name, content in encode_x3p(heights).items()}
    resource_forks = dict.fromkeys(["__MACOSX/land/._main.xml", "__MACOSX/land/bindata/._data.bin"], b"\0\5\x16\7")
    assert_heights(write_archive(tmp_path / "a.x3p", resource_forks | members), heights)


@pytest.mark.parametrize(
    ("declared", "actual"), [("ISO-8859-1", "latin-1"), ("UTF-8", "latin-1"), ("UTF-16", "utf-16")]
)
def test_xml_encoding_is_decoded(tmp_path, heights, declared, actual):
    """Row 84."""
    members = encode_x3p(heights)
    xml = members["main.xml"].decode().replace("UTF-8", declared).replace("ISO5436 - 2000", "Jörg, 1 µm")
    assert_heights(write_archive(tmp_path / "a.x3p", members | {"main.xml": xml.encode(actual)}), heights)


def test_point_data_link_may_have_any_name(tmp_path, heights):
    """Row 84."""
    members = replace_in_xml(encode_x3p(heights), rb"bindata/data.bin", rb"Points\\z.dat")
    members["points/z.dat"] = members.pop("bindata/data.bin")
    assert_heights(write_archive(tmp_path / "a.x3p", members), heights)


def test_data_list_is_read(tmp_path, heights):
    """Row 84."""
    data = "".join("<Datum/>" if np.isnan(value) else f"<Datum>{value * 1e-6}</Datum>" for value in heights.flat)
    members = replace_in_xml(encode_x3p(heights), rb"<DataLink>.*</DataLink>", f"<DataList>{data}</DataList>".encode())
    assert_heights(write_archive(tmp_path / "a.x3p", {"main.xml": members["main.xml"]}), heights)


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_corrupt_compressed_member_raises_input_error(tmp_path, heights, compression):
    path = write_archive(tmp_path / "a.x3p", encode_x3p(heights), compression)
    assert_heights(path, heights)
    content = path.read_bytes()
    path.write_bytes(content[:100] + bytes(50) + content[150:])
    with pytest.raises(ex.InputError, match="a.x3p cannot be read as an x3p file"):
        ex.read_scan(path)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("axis", ["CX", "CY"])
@pytest.mark.parametrize(("increment", "turn"), [("1.5625e-5", None), ("1.5625e-3", None), ("1.5625e-3", 90)])
def test_implausible_increment_gives_no_signature(tmp_path, is_transposed, axis, increment, turn):
    """Neither an automatic nor a manual rotation may hide the increment by making it the y step."""
    surface = make_surface(make_striae(1), length=600)
    members = encode_x3p(surface.T if is_transposed else surface, z_type="F")
    members = replace_in_xml(members, rf"(<{axis}>.*?<Increment>).*?<".encode(), rf"\g<1>{increment}<".encode())
    scan = ex.read_scan(write_archive(tmp_path / "a.x3p", members))
    with pytest.raises(ex.InputError, match="a.x3p is too coarse") as error:
        ex.signature(scan.reorient(turn or 0))
    assert re.findall("(C[XY])/Increment", str(error.value)) == [axis]


@pytest.mark.parametrize("axis", ["CX", "CY"])
@pytest.mark.parametrize(("increment", "expected"), [("0", "of a.x3p must be positive"), ("1e-12", "is 1e-06 µm")])
def test_error_names_an_increment_that_is_too_small(tmp_path, axis, increment, expected):
    members = encode_x3p(make_surface(make_striae(1)), z_type="F")
    members = replace_in_xml(members, rf"(<{axis}>.*?<Increment>).*?<".encode(), rf"\g<1>{increment}<".encode())
    with pytest.raises(ex.InputError, match=f"{axis}/Increment {expected}"):
        ex.signature(ex.read_scan(write_archive(tmp_path / "a.x3p", members)))


def test_anisotropic_scan_that_is_longer_than_wide_needs_a_manual_rotation(tmp_path):
    members = encode_x3p(make_surface(make_striae(1)), z_type="F")
    members = replace_in_xml(members, rb"(<CY>.*?<Increment>).*?<", rb"\g<1>2e-5<")
    scan = ex.read_scan(write_archive(tmp_path / "a.x3p", members))
    with pytest.raises(ex.InputError, match=r"20 µm apart \(CY/Increment\).*turn it"):
        ex.signature(scan)
    assert ex.signature(scan.reorient(90), crosscut=1000).spacing == 1.5625


def test_rows_may_be_further_apart_than_columns(tmp_path):
    members = encode_x3p(make_surface(make_striae(1))[::4])
    members = replace_in_xml(members, rb"(<CY>.*?<Increment>).*?<", rb"\g<1>6.25e-6<")
    assert ex.signature(ex.read_scan(write_archive(tmp_path / "a.x3p", members))).spacing == 1.5625
