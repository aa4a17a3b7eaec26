"""Generate x3p scans of simulated bullets with known striae. Lengths are in µm."""

import hashlib
import zipfile

import numpy as np
from scipy.ndimage import gaussian_filter1d

SPACING = 1.5625
WIDTH = 2300
LENGTH = 300
GROOVES = (160, 2140)
RADIUS = 4500
FINE_X = np.arange(-400, WIDTH + 400, 0.25)


def make_striae(seed):
    """Return the random striae of one barrel land, as heights at `FINE_X`."""
    noise = np.random.default_rng(seed).standard_normal(len(FINE_X))
    heights = gaussian_filter1d(noise, 32)
    return 1.3 * heights / heights.std()


def make_surface(striae, seed=0, shift=0.0, spacing=SPACING, length=LENGTH):
    """Return the heights of a curved land between two groove walls, with `striae` moved right by `shift`, and noise."""
    x = np.arange(0, WIDTH, spacing)
    profile = np.sqrt(RADIUS**2 - (x - WIDTH / 2) ** 2) - RADIUS
    profile += np.interp(x - shift, FINE_X, striae) + 0.25 * np.interp(x, FINE_X, make_striae([seed, 99]))
    profile += np.interp(x, [GROOVES[0] - 30, GROOVES[0], GROOVES[1], GROOVES[1] + 30], [40, 0, 0, 40])
    return profile + np.random.default_rng(seed).normal(0, 0.1, (int(length / spacing), len(x)))


def encode_x3p(heights, spacing=SPACING, unit=1e-6, z_type="D", z_increment=None, z_offset=0.0, use_mask=False):
    """Return the members of an x3p archive, by name. `z_increment` and `z_offset` are in µm, like `heights`.

    The integer types, and `use_mask`, store missing points as 0 and mark them in `valid.bin`.
    """
    is_integer = z_type in "IL"
    z_increment = z_increment or {"I": 0.02, "L": 0.001}.get(z_type)
    stored = (heights - z_offset) / z_increment if z_increment else (heights - z_offset) * unit
    members = {}
    mask_link = ""
    if is_integer or use_mask:
        members["bindata/valid.bin"] = np.packbits(~np.isnan(stored).ravel(), bitorder="little").tobytes()
        mask_link = "<ValidPointsLink>bindata/valid.bin</ValidPointsLink>"
        stored = np.nan_to_num(stored.round() if is_integer else stored)
    data = stored.astype({"I": "<i2", "L": "<i4", "F": "<f4", "D": "<f8"}[z_type]).tobytes()
    axis = f"<AxisType>I</AxisType><DataType>D</DataType><Increment>{spacing * unit}</Increment><Offset>0</Offset>"
    xml = f"""<?xml version="1.0" encoding="UTF-8"?>
<p:ISO5436_2 xmlns:p="http://www.opengps.eu/2008/ISO5436_2">
<Record1><Revision>ISO5436 - 2000</Revision><FeatureType>SUR</FeatureType><Axes>
<CX>{axis}</CX>
<CY>{axis}</CY>
<CZ><AxisType>A</AxisType><DataType>{z_type}</DataType>
<Increment>{z_increment * unit if z_increment else 1}</Increment><Offset>{z_offset * unit}</Offset></CZ>
</Axes></Record1>
<Record3>
<MatrixDimension><SizeX>{heights.shape[1]}</SizeX><SizeY>{len(heights)}</SizeY><SizeZ>1</SizeZ></MatrixDimension>
<DataLink><PointDataLink>bindata/data.bin</PointDataLink>
<MD5ChecksumPointData>{hashlib.md5(data).hexdigest()}</MD5ChecksumPointData>{mask_link}</DataLink>
</Record3>
<Record4><ChecksumFile>md5checksum.hex</ChecksumFile></Record4>
</p:ISO5436_2>""".encode()
    checksum = f"{hashlib.md5(xml).hexdigest()} *main.xml\n".encode()
    return {"main.xml": xml, "bindata/data.bin": data, **members, "md5checksum.hex": checksum}


def write_archive(path, members, compression=zipfile.ZIP_STORED):
    """Write `members` with a fixed timestamp, so that equal scans have equal hashes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return path


def write_scan(path, heights, spacing=SPACING, unit=1e-6, z_type="D", **options):
    """Write `heights`, whose last row is the base, as an x3p file. `unit` is the file's value for 1 µm."""
    return write_archive(path, encode_x3p(heights, spacing, unit, z_type, **options))


def write_bullet(directory, barrel, seed, land_offset=0, land_count=6, spacing=SPACING, length=LENGTH):
    """Write one scan per land into `directory`. The first land of `barrel` engraved land 1 + `land_offset`."""
    for land in range(land_count):
        striae = make_striae([barrel, (land - land_offset) % land_count])
        heights = make_surface(striae, 100 * seed + land, 20 * (seed % 4), spacing, length)
        write_scan(directory / f"Land {land + 1}.x3p", heights, spacing, z_type="F")


def write_bullets(directory, land_count=6):
    """Write Known and Questioned, which match at phase 2, and Other, which is from another barrel."""
    write_bullet(directory / "Known", barrel=1, seed=1, land_count=land_count)
    write_bullet(directory / "Questioned", barrel=1, seed=2, land_offset=2, land_count=land_count)
    write_bullet(directory / "Other", barrel=2, seed=3, land_count=land_count)
    return directory
