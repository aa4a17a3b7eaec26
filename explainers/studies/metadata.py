"""The descriptive text of a study, and its source for the built-in studies in data/."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from explainers.core.errors import find_name_index
from explainers.core.paths import get_asset_directory

SAVED_STUDY_DIRECTORY = "study"  # The directory in the zip file from "Save the study".


@dataclass(frozen=True)
class StudyMetadata:
    """What pages and reports say about a study. Of its fields, results depend only on `target` and `class_titles`.

    `models` lists the names of the study's available models, and `model` is the selected one.
    """

    title: str = "Your study"
    origin: str = ""
    credit: str = ""
    caveats: tuple[str, ...] = ()
    simulated: bool = False
    target: str = "prediction"
    target_unit: str = ""
    class_titles: Mapping[str, str] = field(default_factory=dict)  # Display text by label, as TRUE → match.
    models: tuple[str, ...] = ()
    model: str = ""
    is_held_out: bool = False  # Whether the cases are known not to be training rows.
    cli_arguments: tuple[str, ...] = ()  # The arguments that open this study on the command line.
    notes: tuple[str, ...] = ()
    cohort_condition: str = ""  # The condition that selected these cases from a larger study, if any.
    is_edited: bool = False  # Whether its case comes from `what_if`.
    twin: str = ""  # The name of the other variant (published or corrected), with the same cases and models.
    corrected: bool = False  # Whether this study is the corrected version.

    @property
    def edition(self) -> str:
        """The display name of this variant of the study: "corrected" or "as published"."""
        return "corrected" if self.corrected else "as published"


def _read_data_toml(name: str) -> dict[str, Any]:
    return tomllib.loads((get_asset_directory("data") / f"{name}.toml").read_text(encoding="utf-8"))


def load_builtin_metadata(name: str, model: str | None = None) -> tuple[StudyMetadata, dict[str, dict[str, str]]]:
    """Return the metadata and the glossary of the built-in study `name`. `model` defaults to its first model."""
    content = _read_data_toml(name)
    if "like" in content:  # Omitted keys are inherited from that study.
        content = _read_data_toml(content.pop("like")) | content
    glossary = _read_data_toml(content.pop("glossary")) if "glossary" in content else {}
    for feature, entry in content.pop("features", {}).items():
        glossary[feature] = glossary.get(feature, {}) | entry
    content |= {key: tuple(content.get(key, ())) for key in ("caveats", "models")}
    metadata = StudyMetadata(**content)
    model_name = metadata.models[find_name_index(model, metadata.models, "model")] if model else metadata.models[0]
    return replace(metadata, model=model_name, cli_arguments=(name, "--model", model_name), is_held_out=True), glossary
