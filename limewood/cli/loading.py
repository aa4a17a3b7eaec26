"""Convert command-line options to a study and settings. Imports are deferred, to keep `--help` fast."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explainers.core.errors import InputError
from limewood.cli.options import SCAN_OPTIONS, to_lime_fields
from limewood.cli.terminal import print_to_stderr

if TYPE_CHECKING:
    from explainers.methods.lime.settings import LimeSettings
    from explainers.sources.source import StudySource
    from explainers.studies.study import Study

OptionValues = dict[str, Any]  # The options that the user gave, by parameter name.


def open_study_source(name: str, study_options: OptionValues) -> "StudySource":
    """Return the source of the study `name`, for all of `study_options` except `where`."""
    from explainers.sources.source import TableOptions, open_source

    table_options = {key: value for key, value in study_options.items() if key != "where"}
    model, trust_pickle, threshold = (table_options.pop(key, None) for key in ("model", "trust_pickle", "threshold"))
    scan_options = {key: table_options.pop(key) for key in SCAN_OPTIONS if key in table_options}
    return open_source(name, model, TableOptions(**table_options), bool(trust_pickle), threshold, scan_options)


def check_output_path(output_path: Path | None, input_paths: list[Path]) -> None:
    """Raise InputError if writing `output_path` would overwrite one of `input_paths`."""
    if output_path and output_path.exists() and any(map(output_path.samefile, filter(Path.exists, input_paths))):
        raise InputError(f"{output_path} is one of the input files. Choose another name for the output.")


def load_cohort(name: str, study_options: OptionValues, output_path: Path | None, label: str | None = None) -> "Study":
    """Load the study `name`, restricted to the cases of any `--where`, in which `score` refers to the class `label`."""
    source = open_study_source(name, study_options)
    return load_and_describe_study(source, output_path, study_options.get("where"), label)


def parse_lime_settings(lime_options: OptionValues) -> "LimeSettings | None":
    """Return the settings for `lime_options`, or None if the user gave no LIME option."""
    from explainers.methods.lime.settings import LimeSettings

    return LimeSettings.from_text(to_lime_fields(lime_options)) if lime_options else None


def reject_options(options: OptionValues, reason: str) -> None:
    """Raise InputError for the first of `options` that is set. `reason` says why it would have no effect."""
    for name, value in options.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} {reason}. Leave it out.")


def load_and_describe_study(
    source: "StudySource", output_path: Path | None = None, where: str | None = None, label: str | None = None
) -> "Study":
    """Load the study of `source`, and print its notes, suspect features and any held-out performance.

    The cases are filtered by the condition `where`, in which `score` refers to the class `label`. Raises InputError if
    `output_path` is one of the study's files.
    """
    from explainers.core.notes import NoteKind, filter_notes
    from explainers.inspection.performance import performance
    from explainers.studies.evaluation import EvaluatedCases
    from explainers.studies.validation.suspect_features import suspect_features

    check_output_path(output_path, source.input_paths)
    study = source.get_study()
    if study.metadata.simulated:
        print_to_stderr("These data are simulated.")
    print_to_stderr(*study.metadata.notes, *study.domain.get_notes(study))
    suspects = suspect_features(study)
    if where is not None:
        total_count = len(study.cases)
        study = study.where(where, label=label)
        print_to_stderr(f"The condition holds in {len(study.cases):,} of {total_count:,} cases.")
    is_user_study = source.make_archive is not None
    if is_user_study and study.metadata.is_held_out and EvaluatedCases.from_study(study).labelled_mask.any():
        result = performance(study)
        metrics = ", ".join(f"{name} {value:.3f}" for name, value in result.summary().items() if not math.isnan(value))
        print_to_stderr(
            f"On {len(result.truth):,} held-out rows: {metrics}.",
            *filter_notes(result.notes, NoteKind.TRUTH_UNKNOWN, NoteKind.SELF_COMPARISON),
        )
    for name, reason in suspects.items():
        print_to_stderr(f"Warning: {name} is suspect. {reason}")
    return study


def parse_shap_options(
    study: "Study", shap_options: OptionValues, study_options: OptionValues, output_path: Path | None
) -> OptionValues:
    """Return the keyword arguments of `explain_shap` for `shap_options`.

    A background file is read with the table format in `study_options`, and must not be `output_path`.
    """
    from explainers.io.reader import Reading
    from explainers.methods.feature_groups import parse_group_options
    from explainers.methods.shap.background import is_reference_spec
    from explainers.sources.background import read_background
    from explainers.sources.manifest import parse_name_list

    background, background_sheet = shap_options.get("background"), shap_options.get("background_sheet")
    if background is not None and not is_reference_spec(background):
        check_output_path(output_path, [Path(background)])
        names = tuple(parse_name_list(study_options.get("names")))
        reading = Reading(study_options.get("header"), names, study_options.get("decimal"), study_options.get("sheet"))
        background, notes = read_background(study, background, reading, background_sheet)
        print_to_stderr(*notes)
    else:
        reject_options({"background_sheet": background_sheet}, "applies to a --background that is a workbook")
    groups = parse_group_options(shap_options["group"]) if "group" in shap_options else None
    return {"background": background, "unit": shap_options.get("unit"), "groups": groups}
