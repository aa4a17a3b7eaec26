"""The schema of study.toml: the files, column roles, glossary, threshold and models of a study.

`docs/reference.md` describes each key. The field names are the keys, so they must not change.
"""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from explainers.bullets.land_columns import LAND_ROLES
from explainers.core.errors import InputError, describe_validation_error, find_name_index
from explainers.io.formats.compression import read_decompressed
from explainers.models.training.model_spec import Task
from explainers.studies.construction.column_roles import ColumnType

FORMAT_VERSION = 1
TRAINABLE_MODELS = ("forest", "logistic")
NAMED_MODELS = (*TRAINABLE_MODELS, "rtrees")  # Any other value in [models] is a file.
ColumnRole = Literal["feature", "target", "id", "weight", "left out", "set", "bullet1", "bullet2", "land1", "land2"]
COLUMN_ROLES = get_args(ColumnRole)
LIST_ITEM = re.compile(r',\s*(?:"(?P<quoted>(?:[^"]|"")*)"\s*(?=,|$)|(?P<unquoted>[^,]*))')


class ManifestSection(BaseModel):
    """A table of study.toml. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class ColumnEntry(ManifestSection):
    """One entry of [columns]. An unset `role` or `type` is inferred from the data."""

    role: ColumnRole | None = None
    type: ColumnType | None = None
    levels: list[str] | None = None
    title: str | None = None
    unit: str | None = None
    meaning: str | None = None
    caveat: str | None = None


class DataEntry(ManifestSection):
    """The table [data]: the files, relative to study.toml, and the options for reading them."""

    reference: str
    cases: str | None = None
    header: bool | None = None
    names: list[str] = []
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    cases_sheet: str | None = None  # Of `cases`, or of `reference` if `cases` is not set.

    @property
    def has_cases(self) -> bool:
        return bool(self.cases or self.cases_sheet)


class Manifest(ManifestSection):
    """The content of study.toml for a study of tables. `models` maps each name to a built-in model or a file."""

    format: int = FORMAT_VERSION
    title: str = "Your study"
    origin: str = ""
    credit: str = ""
    caveats: list[str] = []
    task: Task | None = None
    threshold: float | None = None
    classes: list[str] | None = None
    positive: str | None = None
    missing: float | None = None
    rounds: int | None = None
    features: list[str] | None = None
    dates: bool = False  # Whether a date column without a role is a feature of a trained model.
    max_year: int | None = None  # The latest year that a two-digit year can denote.
    data: DataEntry
    columns: dict[str, ColumnEntry] = {}
    indicators: dict[str, list[str]] | None = None  # None detects the groups; an empty table declares none.
    class_titles: dict[str, str] = {}
    models: dict[str, str] = {"forest": "forest", "logistic": "logistic"}

    def select_model(self, name: str | None) -> str:
        """Return the key of `models` that matches `name`, or the first key if `name` is None."""
        if not (names := list(self.models)):
            raise InputError('The study lists no model. Add one under [models], such as: forest = "forest"')
        return names[find_name_index(name, names, "model")] if name else names[0]

    @model_validator(mode="before")
    @classmethod
    def _migrate_class_titles(cls, content: Any) -> Any:
        """Read a table [classes], which stored files use for the titles of labels, as `class_titles`."""
        if isinstance(content, dict) and isinstance(content.get("classes"), dict):
            return {"class_titles": content["classes"]} | content | {"classes": None}
        return content


def read_toml(path: Path) -> dict[str, Any]:
    """Parse the study.toml at `path`. Raise `InputError` if it is invalid TOML or has another format version."""
    try:
        content = tomllib.loads(read_decompressed(path).decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not valid TOML: {error}") from None
    if isinstance(version := content.get("format"), int) and version > FORMAT_VERSION:
        raise InputError(f"{path.name} has format {version}, from a newer Limewood. Upgrade to open it.")
    if version != FORMAT_VERSION:
        raise InputError(f"{path.name} must start with the line: format = {FORMAT_VERSION}")
    return content


def validate_manifest(content: dict[str, Any], location: str) -> Manifest:
    """Convert `content` to a `Manifest`, or raise an `InputError` that starts with `location`."""
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{location}, {describe_validation_error(error)}.") from None


def make_table_manifest(table: str, **options: Any) -> Manifest:
    """Return the manifest for the file `table` and `options`, which are the fields of `TableOptions`."""
    roles = [(options[role], role) for role in ("target", "id", "weight") if options[role]]
    roles += [(name, role) for key, role in (("drop", "left out"), ("keep", "feature")) for name in options[key]]
    if options["lands"]:
        names = parse_name_list(options["lands"])
        if len(names) not in (4, 5):
            raise InputError(f"--lands takes the columns [SET,]BULLET1,BULLET2,LAND1,LAND2; got {options['lands']!r}.")
        roles += zip(names, LAND_ROLES[-len(names) :])
    columns: dict[str, dict[str, Any]] = {name: {"type": "category"} for name in options["category"]}
    for text in options["levels"]:
        name, _, levels = text.partition("=")
        if not levels:
            raise InputError(f"--levels takes a column and its levels in their order, as in size=S,M,L, not {text!r}.")
        columns[name.strip()] = {"type": "category", "levels": parse_name_list(levels)}
    for name, role in roles:
        if (existing_role := columns.setdefault(name, {}).setdefault("role", role)) != role:
            raise InputError(f"Column {name!r} is given two roles: {existing_role} and {role}. Choose one.")
    data = {key: options[key] for key in ("header", "decimal", "sheet", "cases_sheet")}
    data |= {"reference": table, "cases": options["cases"] and str(options["cases"])}
    data |= {"names": parse_name_list(options["names"])}
    content = {key: options[key] for key in ("task", "positive", "missing", "rounds", "max_year")}
    content |= {"title": Path(table).name, "classes": parse_name_list(options["classes"]) or None}
    content |= {"features": parse_name_list(options["features"]) or None, "dates": True}
    return validate_manifest(content | {"data": data, "columns": columns}, "In the options")


def parse_name_list(text: str | None) -> list[str]:
    """Split the comma-separated `text`. Double quotes protect commas and surrounding whitespace in a name."""
    items = LIST_ITEM.finditer(f",{text}") if text else ()
    return [item["unquoted"].strip() if item["quoted"] is None else item["quoted"].replace('""', '"') for item in items]


def serialize_manifest(manifest: Manifest) -> str:
    """Return `manifest` as TOML, without the keys that have their default, except `format` and `models`."""
    import tomli_w

    content = manifest.model_dump(exclude_defaults=True)
    return tomli_w.dumps({"format": FORMAT_VERSION, **content, "models": manifest.models})
