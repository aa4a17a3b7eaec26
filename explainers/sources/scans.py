"""Load and save a study of bullet scans: a directory, a study.toml of scans, or one of the examples."""

import threading
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from explainers.bullets import hamby
from explainers.bullets.feature_provenance import LEGACY_DEFINITION_CAVEATS, TODAY_DEFINITION_CAVEATS
from explainers.bullets.scans import examples
from explainers.bullets.scans.bullet_entries import BulletEntry, make_bullet_entries
from explainers.bullets.scans.file_names import make_portable_paths
from explainers.bullets.scans.ground_truth import TRUTH_FILE, find_truth_file, read_origins
from explainers.bullets.scans.scan_set import ScanSet, read_scan_set
from explainers.bullets.scans.settings import Adjustment, Adjustments, ScanSettings, StrictModel
from explainers.bullets.scans.study_adapter import attach_scan_set, require_scan_set
from explainers.bullets.simulation import load_simulated_bullets
from explainers.core import options
from explainers.core.errors import InputError, find_name_index
from explainers.core.formatting import format_count
from explainers.io.writer import open_output
from explainers.runtime.progress import report
from explainers.sources.manifest import FORMAT_VERSION
from explainers.studies.metadata import SAVED_STUDY_DIRECTORY, StudyMetadata
from explainers.studies.study import Study

SIMULATED_MODEL = "simulated"
SCAN_MODELS = ("rtrees", "refit", "logistic", SIMULATED_MODEL)
RTREES_MISSING_MESSAGE = "Scans are scored by rtrees, which comes with the Hamby study. " + options.FETCH_HAMBY
SIMULATED_MODEL_CAVEAT = "The model learnt from simulated pairs of lands, not from real ones."
CORRECTIONS_COMMENT = (
    '# Automatic corrections. To undo one, set its key to false (turn: 0) in [adjustments.scans."FILE"].'
)
CAVEATS_BY_DEFINITION = {"training": {}, "today": TODAY_DEFINITION_CAVEATS, "legacy": LEGACY_DEFINITION_CAVEATS}


class ScansEntry(ScanSettings):
    """The table [scans]: the settings, and the directory of the scans relative to study.toml."""

    folder: str


class ScanManifest(StrictModel):
    """The study.toml of a study of scans."""

    format: int = FORMAT_VERSION
    title: str | None = None
    credit: str = ""
    caveats: tuple[str, ...] = ()
    model: str = SCAN_MODELS[0]
    threshold: float | None = None
    scans: ScansEntry
    bullets: tuple[BulletEntry, ...] = ()
    adjustments: Adjustments = Adjustments()
    corrections: Mapping[str, Adjustment] | None = None  # Only a record: corrections are detected again on loading.

    def with_options(self, options: Mapping[str, Any]) -> "ScanManifest":
        """Return a copy with `options` applied, which are fields of `ScanSettings` or `land_count`."""
        settings = dict(options)
        adjustments = self.adjustments.with_land_count(settings.pop("land_count", self.adjustments.land_count))
        scans = ScansEntry.from_content(self.scans.model_dump() | settings, "In the options")
        return self.model_copy(update={"scans": scans, "adjustments": adjustments})


@dataclass
class ScanStudyLoader:
    """Loads a study of scans with any of its models, and measures the scans only once.

    `root` is the directory that the manifest's paths are relative to. `arguments` select the study on the command line.
    """

    manifest: ScanManifest
    root: Path
    arguments: tuple[str, ...]
    _scans: ScanSet | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def directory(self) -> Path:
        return self.root / self.manifest.scans.folder

    def get_scans(self, scheduler: str | None = None) -> ScanSet:
        """Return the measured scans. The first call measures them, on the Dask `scheduler` if one is given."""
        manifest = self.manifest
        title = manifest.title or self.directory.resolve().name
        metadata = StudyMetadata(title, credit=manifest.credit, caveats=manifest.caveats)
        with self._lock:
            if self._scans is None:
                self._scans = read_scan_set(
                    self.directory, metadata, manifest.scans, manifest.adjustments, scheduler, manifest.bullets
                )
        return self._scans

    def load_study(self, model: str | None) -> Study:
        """Return the study of the scans' land pairs, scored by `model` or else by the manifest's model."""
        manifest = self.manifest
        model_name = SCAN_MODELS[find_name_index(model or manifest.model, SCAN_MODELS, "model for scans")]
        model_study = _load_model_study(model_name, manifest.scans.definition)
        scans = self.get_scans()
        _check_readable(scans)
        model_caveat = SIMULATED_MODEL_CAVEAT if model_name == SIMULATED_MODEL else model_study.metadata.caveats[0]
        metadata = StudyMetadata(
            scans.metadata.title,
            origin=_describe_origin(scans),
            credit=f"{manifest.credit} Behind the model, and not these scans: {model_study.metadata.credit}".strip(),
            caveats=(*manifest.caveats, model_caveat),
            target=model_study.metadata.target,
            class_titles=model_study.metadata.class_titles,
            models=SCAN_MODELS if hamby.is_installed() else (SIMULATED_MODEL,),
            model=model_name,
            cli_arguments=(*self.arguments, "--model", model_name),
        )
        study = model_study.with_private_cache().with_metadata(metadata).with_threshold(manifest.threshold)
        return attach_scan_set(study, scans)


def _load_model_study(model: str, definition: str) -> Study:
    """Return the study that supplies `model` and its reference, with the caveats of the feature `definition`."""
    if model == SIMULATED_MODEL:
        return load_simulated_bullets(caveats=CAVEATS_BY_DEFINITION[definition])
    if not hamby.is_installed():
        raise InputError(RTREES_MISSING_MESSAGE)
    return hamby.load_hamby_for_user_cases(CAVEATS_BY_DEFINITION[definition], model)


def _check_readable(scans: ScanSet) -> None:
    """Raise `InputError` unless two bullets have a readable scan.

    A scan without a crosscut counts as readable, because the user can set one.
    """
    if len({land.file.bullet for land in scans.lands if land.spacing}) < 2:
        reason = next(land.error_message for land in scans.lands if not land.spacing)
        raise InputError(f"No two bullets have a scan that can be used. {reason}")


def _describe_origin(scans: ScanSet) -> str:
    """Return the text for `StudyMetadata.origin`: the counts of scans and bullets, and the measurement settings."""
    settings = scans.reader.settings
    counts = f"{format_count(len(scans.lands), 'scan')} of {format_count(len(scans.bullets), 'bullet')}"
    return (
        f"{counts}. Crosscuts are sought from {settings.crosscut_from:g} µm up, grooves are found by the rule "
        f"“{settings.grooves}”, and the features follow the definition “{settings.definition}”."
    )


def make_directory_manifest(directory: str | Path) -> ScanManifest:
    """Return a manifest with the default settings for the scans in `directory`."""
    return ScanManifest(scans=ScansEntry(folder=str(directory)))


def make_example_manifest(name: str) -> ScanManifest:
    """Return the manifest of the example scans `name`. Raise `InputError` if they are not installed."""
    if not examples.is_installed():
        raise InputError("The example scans are not installed. " + options.FETCH_SCANS)
    example = examples.EXAMPLES[name]
    metadata = {"title": example.title, "credit": example.credit, "caveats": example.caveats}
    return make_directory_manifest(example.directory).model_copy(update=metadata)


def save_scans(study: Study, out: str | Path) -> Path:
    """Save a study of scans as a zip archive, with its scans, settings and adjustments.

    The archive has one directory, `study`, which `load_study` opens once it is extracted.

    Parameters
    ----------
    study : Study
        A study that was loaded from scans.
    out : str or Path
        The zip file to write.

    Returns
    -------
    Path
        The path `out`.

    Raises
    ------
    InputError
        If `study` has no scans, a scan has changed since it was read, or `out` cannot be written.

    Examples
    --------
    >>> import zipfile
    >>> import explainers as ex
    >>> study = ex.load_study(scan_directory, model="simulated")
    >>> path = ex.save_scans(study, "case.zip")
    >>> "study/study.toml" in zipfile.ZipFile(path).namelist()
    True
    """
    scans = require_scan_set(study)
    names = [land.file.name for land in scans.lands]
    saved_names = dict(zip(names, make_portable_paths(name.split("/") for name in names)))
    with open_output(Path(out)) as file, zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for index, land in enumerate(scans.lands):
            report("Saving the scans", index / len(scans.lands))
            path = scans.reader.directory / land.file.name
            if land.sha256 or path.is_file():
                scans.reader.check_unchanged(land.file.name)
                archive.write(path, f"{SAVED_STUDY_DIRECTORY}/scans/{saved_names[land.file.name]}")
        if truth := find_truth_file(scans.reader.directory):
            archive.write(truth, f"{SAVED_STUDY_DIRECTORY}/scans/{TRUTH_FILE}")
        archive.writestr(f"{SAVED_STUDY_DIRECTORY}/study.toml", _serialize_scan_manifest(study, scans, saved_names))
    return Path(out)


def _serialize_scan_manifest(study: Study, scans: ScanSet, saved_names: Mapping[str, str]) -> str:
    """Return the study.toml of `study`. `saved_names` maps the path of each scan to its path in the zip.

    All settings, bullets and lands are explicit, so that a later default or naming rule cannot change a saved study.
    """
    import tomli_w

    files = [replace(land.file, name=saved_names[land.file.name]) for land in scans.lands]
    truth_file_origins = read_origins(scans.reader.directory, list(scans.bullets))
    stated_origins = {bullet: origin for bullet, origin in scans.origins.items() if bullet not in truth_file_origins}
    scan_adjustments = {saved_names[name]: adjustment for name, adjustment in scans.adjustments.scans.items()}
    content = {
        "format": FORMAT_VERSION,
        "title": scans.metadata.title,
        "credit": scans.metadata.credit,
        "caveats": scans.metadata.caveats,
        "model": study.metadata.model,
        "scans": scans.reader.settings.model_dump() | {"folder": "scans"},
        "bullets": [entry.dump_non_defaults() for entry in make_bullet_entries(files, stated_origins)],
        "adjustments": scans.adjustments.model_copy(update={"scans": scan_adjustments}).dump_non_defaults(),
    }
    text = tomli_w.dumps(content if study.uses_model_rule else content | {"threshold": study.threshold})
    corrections = {
        saved_names[land.file.name]: {correction.field: correction.value for correction in land.corrections}
        for land in scans.lands
        if land.corrections
    }
    return f"{text}\n{CORRECTIONS_COMMENT}\n{tomli_w.dumps({'corrections': corrections})}" if corrections else text
