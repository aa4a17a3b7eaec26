"""Read which barrel fired each bullet from truth.csv, and derive the truth of each land pair."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explainers.bullets.land_columns import BULLET_TRUTH_COLUMN, LAND_TRUTH_COLUMN
from explainers.core.errors import InputError, find_name_index
from explainers.core.formatting import normalize_level, to_alphanumeric, to_text
from explainers.core.messages import get_message
from explainers.io.reader import Reading, read_table

TRUTH_FILE = "truth.csv"
UNKNOWN_BARREL_NAMES = ("unknown", "unk", "not known", "questioned", "?", "-", "none")


@dataclass(frozen=True)
class BulletOrigin:
    """A bullet's `barrel`, and the number of its land that the barrel's first land engraved, if that is known."""

    barrel: str
    first_land: int | None


def find_truth_file(directory: Path) -> Path | None:
    return next((path for path in directory.iterdir() if path.name.casefold() == TRUTH_FILE), None)


def is_known_barrel(barrel: object) -> bool:
    return normalize_level(barrel) not in ("", *UNKNOWN_BARREL_NAMES)


def read_origins(directory: Path, bullets: list[str]) -> dict[str, BulletOrigin]:
    """Return the origin of each of `bullets` that has a known barrel in the truth file of `directory`, if any."""
    path = find_truth_file(directory)
    return read_truth_file(path, bullets) if path else {}


def read_truth_file(
    path: Path, bullets: list[str], aliases: Mapping[str, str] | None = None
) -> dict[str, BulletOrigin]:
    """Return the origins in the table at `path`, by bullet. `aliases` maps other accepted names to `bullets`."""
    try:
        return _parse_origins(read_table(path, Reading(header=True)), bullets, aliases or {})
    except InputError as error:
        raise InputError(f"In {path.name}: " + get_message(error)) from None


def _parse_origins(table: pd.DataFrame, bullets: list[str], aliases: Mapping[str, str]) -> dict[str, BulletOrigin]:
    table = table.rename(columns=lambda name: to_alphanumeric(name).casefold())
    if not {"bullet", "barrel"} <= set(table.columns):
        raise InputError("The columns bullet and barrel are required, and first_land is optional.")
    # Studies that release 0.2.0 saved call the bullet of "Bullet L-1.x3p" just "Bullet".
    released_names = {bullet.removesuffix(" L"): bullet for bullet in bullets}
    names = {**released_names, **aliases, **{bullet: bullet for bullet in bullets}}
    by_key = {_normalize_bullet_name(name): bullet for name, bullet in names.items()}
    origins = {}
    for row in table.reindex(columns=["bullet", "barrel", "firstland"]).dropna(subset="barrel").itertuples():
        if not is_known_barrel(row.barrel):
            continue
        bullet = names.get(to_text(row.bullet)) or by_key.get(_normalize_bullet_name(row.bullet))
        bullet = bullet or bullets[find_name_index(row.bullet, bullets, "bullet")]
        if bullet in origins:
            raise InputError(f"{bullet} is listed twice.")
        origins[bullet] = BulletOrigin(to_text(row.barrel).strip(), _parse_first_land(row.firstland, bullet))
    return origins


def _normalize_bullet_name(bullet: object) -> str:
    return normalize_level(str(bullet).replace("/", " ").replace("\\", " "))


def _parse_first_land(value: object, bullet: str) -> int | None:
    if pd.isna(value):
        return None
    if not normalize_level(value).isdecimal():
        raise InputError(f"first_land of {bullet} must be a land number; got {value!r}.")
    return int(normalize_level(value))


def label_land_pairs(pairs: pd.DataFrame, origins: dict[str, BulletOrigin]) -> pd.DataFrame:
    """Return the columns same_barrel and samesource for the land `pairs`, as "TRUE", "FALSE" or NaN.

    `pairs` has the columns bullet1, bullet2, land1, land2 and land_count. `origins` is keyed by bullet name.
    """
    barrels = {bullet: normalize_level(origin.barrel) for bullet, origin in origins.items()}
    first_lands = pd.Series({bullet: origin.first_land for bullet, origin in origins.items()}, dtype=float)
    barrel1 = pairs.bullet1.map(barrels)
    barrel2 = pairs.bullet2.map(barrels)
    same_barrel = (barrel1 == barrel2).astype("boolean").mask(barrel1.isna() | barrel2.isna())
    land_offset = (pairs.land1 - pairs.bullet1.map(first_lands)) - (pairs.land2 - pairs.bullet2.map(first_lands))
    same_land = (land_offset % pairs.land_count == 0).astype("boolean").mask(land_offset.isna())
    labels = pd.DataFrame({BULLET_TRUTH_COLUMN: same_barrel, LAND_TRUTH_COLUMN: same_barrel & same_land})
    return labels.apply(lambda column: column.map({True: "TRUE", False: "FALSE"}).astype(object))
