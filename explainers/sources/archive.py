"""Save a study of tables as a zip archive that `load_study` can open once it is extracted."""

import io
import zipfile
from pathlib import Path

from explainers.sources.manifest import NAMED_MODELS, Manifest, serialize_manifest
from explainers.sources.table_loader import resolve_cases_sheet
from explainers.studies.metadata import SAVED_STUDY_DIRECTORY


def make_study_archive(
    manifest: Manifest,
    directory: Path,
    model: str | None = None,
    threshold: float | None = None,
    is_stored: bool = False,
) -> bytes:
    """Return a zip archive with study.toml and the files that `manifest` names relative to `directory`.

    All members are under `SAVED_STUDY_DIRECTORY`. The saved study has `model` as its default model, and `threshold` if
    that is given. `is_stored` is as in `build_study`.
    """
    if not is_stored:
        manifest = resolve_cases_sheet(manifest, directory)
    saved = manifest.model_copy(deep=True)
    default_model = manifest.select_model(model)
    saved.models = {default_model: saved.models[default_model]} | saved.models
    if threshold is not None:
        saved.threshold = threshold
    buffer = io.BytesIO()
    used_names = {"study.toml", *NAMED_MODELS}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:

        def add_file(name: str) -> str:
            """Add the file `name` under an unused name, and return that name."""
            member_name = Path(name).name
            while member_name in used_names:
                member_name = f"_{member_name}"
            used_names.add(member_name)
            archive.write(directory / name, f"{SAVED_STUDY_DIRECTORY}/{member_name}")
            return member_name

        saved.data.reference = add_file(saved.data.reference)
        saved.data.cases = saved.data.cases and add_file(saved.data.cases)
        saved.models = {key: value if value in NAMED_MODELS else add_file(value) for key, value in saved.models.items()}
        archive.writestr(f"{SAVED_STUDY_DIRECTORY}/study.toml", serialize_manifest(saved))
    return buffer.getvalue()
