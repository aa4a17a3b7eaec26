"""Resolve the name that a user gives to a `StudySource`, which loads the study with any of its models."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explainers.bullets.hamby import CORRECTED_STUDY, PUBLISHED_STUDY, is_installed, load_hamby, load_hamby_corrected
from explainers.bullets.scans.examples import EXAMPLES
from explainers.bullets.scans.ground_truth import TRUTH_FILE
from explainers.bullets.simulation import load_simulated_bullets
from explainers.core.errors import InputError, find_name_index
from explainers.core.messages import bind_manifest_keys, get_message
from explainers.sources.builtin import load_iris, load_toy
from explainers.studies.metadata import load_builtin_metadata
from explainers.studies.study import Study

if TYPE_CHECKING:
    from explainers.sources.scans import ScanStudyLoader

BUILT_IN_LOADERS: dict[str, Callable[[str | None], Study]] = {
    CORRECTED_STUDY: load_hamby_corrected,
    PUBLISHED_STUDY: load_hamby,
    "bullets": load_simulated_bullets,
    "toy": load_toy,
    "iris": load_iris,
}
COMMA_SEPARATED_OPTIONS = ("lands", "names", "classes", "features")
MANIFEST_OPTIONS = ("task", "classes", "positive", "missing", "rounds", "features", "max_year")  # Keys of study.toml.


def get_default_study_name() -> str:
    """Return the name of the corrected Hamby study if it is installed, and otherwise of the simulated bullets."""
    return CORRECTED_STUDY if is_installed() else "bullets"


def get_twin_name(name: str) -> str:
    """Return the name of the other variant (published or corrected) of the built-in study `name`, or "" if none."""
    return _read_twin_name(name) if name in BUILT_IN_LOADERS else ""


@cache
def _read_twin_name(name: str) -> str:
    return load_builtin_metadata(name)[0].twin


def load_study(name: str | Path, model: str | Path | None = None, trust_pickle: bool = False, **options: Any) -> Study:
    """Load a built-in study, or build a study from files.

    Parameters
    ----------
    name : str or Path
        A built-in study such as "iris", "toy" or "bullets", a study.toml or its directory, a table, or a directory of
        scans.
    model : str or Path, optional
        The name of one of the study's models or, for a table or its study.toml, a model file. By default, the first
        model.
    trust_pickle : bool, default=False
        Whether to load a pickle or joblib model file, which can run arbitrary code.
    **options
        The command line's options. Every study takes `threshold`. A table takes `target`, `cases`, `id`, `drop` and so
        on, with a list where the option takes several values. Scans take `definition`, `grooves`, `crosscut_from` and
        `land_count`.

    Returns
    -------
    Study
        The study, whose case ids are text.

    Raises
    ------
    InputError
        If the study or model does not exist, a file cannot be used, or an option is invalid for this kind of study.

    Examples
    --------
    >>> import explainers as ex
    >>> study = ex.load_study("iris")
    >>> study.classes, len(study.cases)
    (('setosa', 'versicolor', 'virginica'), 30)
    """
    threshold = options.pop("threshold", None)
    table_keys = list(vars(TableOptions()))
    table_options = TableOptions.from_keywords({key: options.pop(key) for key in table_keys if key in options})
    if options and Path(name).is_file() and not get_manifest_path(str(name)):
        choices = ", ".join(["threshold", *table_keys])
        raise InputError(f"load_study has no option {next(iter(options))!r} for a table. Choose from {choices}.")
    model_name = None if model is None else str(model)
    return open_source(str(name), model_name, table_options, trust_pickle, threshold, options).get_study()


def get_manifest_path(name: str) -> Path | None:
    """Return the TOML file that `name` denotes, directly or as its directory, or None. It need not exist."""
    path = Path(name) / "study.toml" if Path(name).is_dir() else Path(name)
    return path if path.suffix.lower() == ".toml" else None


class StudySource:
    """Loads a study once per model. Only a model that the study lists can be requested, never a file.

    `load(model)` loads the study, and `model` is the default. `make_archive(model, threshold)` returns the study as a
    zip archive, if that is supported. `input_paths` are the files that the study reads.
    """

    def __init__(
        self,
        load: Callable[[str | None], Study],
        model: str | None = None,
        make_archive: Callable[..., bytes] | None = None,
    ) -> None:
        self._load, self._default_model, self.make_archive = load, model, make_archive
        self.input_paths: list[Path] = []
        self._studies: dict[str | None, Study] = {}
        self._locks: dict[str | None, threading.Lock] = {}

    def get_study(self, model: str | None = None) -> Study:
        """Return the study with `model`, or with the default model. The first call for a model loads it."""
        key = self._get_model_key(model) if model else None
        with self._locks.setdefault(key, threading.Lock()):
            studies = self._studies
            if key not in studies:
                studies[key] = self._load(key or self._default_model).with_text_ids()
        return studies[key]

    def unload_studies(self) -> None:
        """Release the loaded studies. The next call of `get_study` loads them again."""
        self._studies = {}

    def _get_model_key(self, model: str) -> str | None:
        """Return the name in `metadata.models` that matches `model`, or None if it is the default model."""
        metadata = self.get_study().metadata
        name = metadata.models[find_name_index(model, metadata.models, "model")] if metadata.models else None
        return None if name == metadata.model else name


@dataclass(frozen=True)
class TableOptions:
    """The command line's options for a table. Each field is the option of the same name."""

    target: str | None = None
    cases: Path | None = None
    id: str | None = None
    weight: str | None = None
    drop: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    category: list[str] = field(default_factory=list)
    levels: list[str] = field(default_factory=list)
    lands: str | None = None
    task: str | None = None
    header: bool | None = None
    names: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    cases_sheet: str | None = None
    max_year: int | None = None
    classes: str | None = None
    positive: str | None = None
    missing: float | None = None
    rounds: int | None = None
    features: str | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "TableOptions":
        """Convert Python values: one name or a list for a repeated option, and a list for a comma-separated one."""
        defaults = vars(cls())
        values: dict[str, Any] = {}
        for name, value in keywords.items():
            if value is None:
                continue
            if name == "levels" and isinstance(value, Mapping):
                value = [f"{column}={_join_names(levels)}" for column, levels in value.items()]
            is_list = isinstance(value, Iterable) and not isinstance(value, str)
            if isinstance(defaults[name], list):
                value = [str(item) for item in (value if is_list else [value])]
            elif is_list and name in COMMA_SEPARATED_OPTIONS:
                value = _join_names(value)
            elif is_list:
                type_name = type(value).__name__
                raise InputError(f"load_study: {name} must be a single name, path or number; got {type_name}.")
            elif name in ("target", "id", "weight", "positive"):
                value = str(value)
            values[name] = value
        return cls(**values)

    def to_arguments(self) -> list[str]:
        """Return the command-line arguments that reproduce these options."""
        arguments = [] if self.header is None else ["--header" if self.header else "--no-header"]
        for name, value in vars(replace(self, header=None)).items():
            for item in value if isinstance(value, list) else [value]:
                if item is not None:
                    arguments += [_format_flag(name), str(item)]
        return arguments


def _format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _join_names(names: Iterable[object]) -> str:
    """Quote and join `names`. This is the inverse of `manifest.parse_name_list`."""
    return ",".join('"' + str(name).replace('"', '""') + '"' for name in names)


def open_scan_study(name: str, scan_options: Mapping[str, Any]) -> "ScanStudyLoader | None":
    """Return a loader if `name` is an example of scans, a directory without study.toml, or a study.toml of scans.

    Returns None for any other `name`.
    """
    is_example = name.casefold() in EXAMPLES
    path = get_manifest_path(name)
    if name.casefold() in BUILT_IN_LOADERS or not (is_example or (path and Path(name).exists())):
        return None
    from explainers.sources.manifest import read_toml
    from explainers.sources.scans import ScanManifest, ScanStudyLoader, make_directory_manifest, make_example_manifest

    root = Path()
    if is_example:
        manifest = make_example_manifest(name.casefold())
    elif not (path and path.exists()):
        manifest = make_directory_manifest(name)
    elif "scans" in (content := read_toml(path)):
        manifest = ScanManifest.from_content(content, f"In {path.name}")
        root = path.parent
    else:
        return None
    arguments = [item for key, value in scan_options.items() for item in (_format_flag(key), str(value))]
    return ScanStudyLoader(manifest.with_options(scan_options), root, (name, *arguments))


def open_example_source(name: str) -> StudySource:
    """Return a source for the example scans `name`, which need not be installed until they are loaded."""
    open_once = cache(partial(open_source, name))
    return StudySource(lambda model: open_once().get_study(model))


def open_source(
    name: str,
    model: str | None = None,
    options: TableOptions | None = None,
    trust_pickle: bool = False,
    threshold: float | None = None,
    scan_options: Mapping[str, Any] | None = None,
) -> StudySource:
    """Return the source for `name`: a built-in study, a study.toml, a table or a directory of scans.

    `model` is the default model, by name or as a file. `options` apply only to a table, and `scan_options` only to
    scans. No table or scan is read until `StudySource.get_study` is called.
    """
    options = options or TableOptions()
    table_flag = next(iter(options.to_arguments()), None)
    path = get_manifest_path(name)
    if scan_loader := open_scan_study(name, scan_options or {}):
        if table_flag:
            raise InputError(f"{table_flag} applies to a table, but {name} is a study of scans.")
        if threshold is not None:
            scan_loader.manifest = scan_loader.manifest.model_copy(update={"threshold": threshold})
        source = StudySource(scan_loader.load_study, model)
        source.input_paths = [scan_loader.directory / TRUTH_FILE, *filter(None, [path])]
        return source
    if Path(name).suffix.lower() == ".x3p":
        raise InputError(f"{name} is one scan. Give the directory that has one subdirectory of scans per bullet.")
    load_built_in = BUILT_IN_LOADERS.get(name.casefold())
    if table_flag and (load_built_in or path):
        if not load_built_in and (key := table_flag.removeprefix("--").replace("-", "_")) in MANIFEST_OPTIONS:
            remedy = f"Set the key {key} at the top of its study.toml."
            raise InputError(f"{name} is a study, so it takes no {table_flag}. {remedy}")
        hint = " LIME's keep rate is --keep-rate." if table_flag == "--keep" else ""
        raise InputError(f"{table_flag} applies to a table, but {name} is a study that defines its own data.{hint}")
    if scan_options and (load_built_in or Path(name).exists()):
        raise InputError(f"{_format_flag(next(iter(scan_options)))} applies to scans, and {name} has none.")
    if load_built_in:
        return StudySource(lambda model_name: load_built_in(model_name).with_threshold(threshold), model)
    if not Path(name).exists():
        raise InputError(
            f"There is no study or file {name!r}. Give one of {', '.join(BUILT_IN_LOADERS)}, a study.toml, a table "
            "or a directory of scans."
        )
    return _open_table_source(name, model, options, trust_pickle, threshold)


def _open_table_source(
    name: str, model: str | None, options: TableOptions, trust_pickle: bool, threshold: float | None
) -> StudySource:
    """Return the source for `name`, which is an existing table, or a study.toml of tables or its directory."""
    # These imports are deferred, because built-in studies start faster without them.
    from explainers.sources.archive import make_study_archive
    from explainers.sources.manifest import NAMED_MODELS, make_table_manifest, read_toml, validate_manifest
    from explainers.sources.table_study import build_study

    if path := get_manifest_path(name):
        manifest, directory = validate_manifest(read_toml(path), f"In {path.name}"), path.parent
    else:
        manifest, directory = make_table_manifest(name, **vars(options)), Path()
    manifest.threshold = manifest.threshold if threshold is None else threshold
    unlisted_model = None if not model or model.casefold() in map(str.casefold, manifest.models) else model
    if unlisted_model and unlisted_model in NAMED_MODELS:
        manifest.models = {unlisted_model: unlisted_model}
    elif unlisted_model:
        if not (model_path := Path(unlisted_model)).exists():
            choices = ", ".join(manifest.models)
            raise InputError(f"There is no model or file {model!r}. Give {choices}, rtrees or a model file.")
        manifest.models = {model_path.name: str(model_path.resolve())}

    def load_table_study(model_name: str | None) -> Study:
        model_argument = unlisted_model or model_name or next(iter(manifest.models), "")
        arguments = (name, *options.to_arguments(), "--model", model_argument, *["--trust-pickle"] * trust_pickle)
        try:
            return build_study(manifest, directory, model_name, arguments, trust_pickle, is_stored=path is not None)
        except InputError as error:
            if path:
                error.args = (bind_manifest_keys(get_message(error)),)
            raise

    make_archive = partial(make_study_archive, manifest, directory, is_stored=path is not None)
    source = StudySource(load_table_study, None if unlisted_model else model, make_archive)
    files = (manifest.data.reference, manifest.data.cases, *manifest.models.values())
    source.input_paths = [path or Path(name), *(directory / file for file in files if file)]
    return source
