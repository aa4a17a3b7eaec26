"""Install the Hamby study, and load it with its cases as published or with corrected units."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from explainers.bullets.download import PublishedFile, install_files, read_verified_bytes
from explainers.bullets.simulation import make_bullet_glossary, make_bullet_model_spec
from explainers.core import options
from explainers.core.errors import InputError
from explainers.core.paths import get_studies_directory
from explainers.models.serialization.loader import load_model
from explainers.models.tree_model import TreeModel
from explainers.runtime.cache import SHARED_CACHE, Arrays
from explainers.runtime.progress import report
from explainers.studies.metadata import StudyMetadata, load_builtin_metadata
from explainers.studies.study import Study

FOREST_FILE = "rtrees.rda"
CASES_FILE = "hamby224_test.csv"
REFERENCE_FILE = "hamby173and252_train_sub.csv"
JOURNALS_URL_PATH = "goodekat/LIME-research-journals/a947b42c8256c8657cd3c663759fde77ccae961b"
FILES = {
    FOREST_FILE: PublishedFile(
        "heike/bulletxtrctr/ac422fef9eddb351588c3c88d396f31a2ef1528a/data/rtrees.rda",
        "c2f3229a1fa2216b33fa40f0d6a38ac6bbf7a50d550f34ed04458365597b0a00",
    ),
    CASES_FILE: PublishedFile(
        f"{JOURNALS_URL_PATH}/data/{CASES_FILE}", "94a0028613fe69943aeb1c1b73720e4788de03d6a2f070a7d2ec11a2dd056021"
    ),
    REFERENCE_FILE: PublishedFile(
        f"{JOURNALS_URL_PATH}/data/{REFERENCE_FILE}", "34e4e8fbaa450df5d4b0050d279f00f52bddb7cc71f57159ccc10a482f868b95"
    ),
}
PUBLISHED_STUDY = "hamby"
CORRECTED_STUDY = "hamby-corrected"
STUDY_NAMES = (PUBLISHED_STUDY, CORRECTED_STUDY)
# The weight of a non-match in the reference, which is a sample of the training table.
NON_MATCH_WEIGHT = 19
# µm per sample. The training script multiplied heights by it, although they were already in µm.
TRAINING_RESOLUTION = 1.5625
CASE_RESOLUTION = 0.645  # µm per sample in Hamby 224


def get_directory() -> Path:
    return get_studies_directory() / "hamby"


def is_installed() -> bool:
    return all((get_directory() / name).is_file() for name in FILES)


def fetch_hamby(source: str | Path | None = None) -> Path:
    """Install the three files of the Hamby study, after which `load_study` accepts "hamby" and "hamby-corrected".

    Parameters
    ----------
    source : str or Path, optional
        A directory that contains the files. By default they are downloaded from GitHub.

    Returns
    -------
    Path
        The directory of the installed files.

    Raises
    ------
    InputError
        If a file is unavailable or has the wrong SHA-256 hash. Nothing is installed in that case.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.fetch_hamby().name  # doctest: +SKIP
    'hamby'
    """
    install_files("hamby", FILES, source)
    load_hamby()
    return get_directory()


def _open_verified_file(name: str) -> io.BytesIO:
    return io.BytesIO(read_verified_bytes(get_directory() / name, FILES[name], "Run again: limewood fetch hamby"))


def _read_csv(name: str) -> pd.DataFrame:
    """Read the installed file `name` with Arrow, which rounds numbers correctly. pandas does so only from 3.1 on."""
    from pyarrow import csv

    types = csv.ConvertOptions(column_types={"samesource": "string", "barrel1": "string"}, strings_can_be_null=True)
    file = _open_verified_file(name)
    return csv.read_csv(file, csv.ReadOptions(use_threads=False), convert_options=types).to_pandas()


def read_reference() -> pd.DataFrame:
    """Return the reference rows in the forest's units. The file has D as a mean square in µm², and sd_D in µm."""
    reference = _read_csv(REFERENCE_FILE)
    reference["D"] = np.sqrt(reference.D)
    reference[["D", "sd_D"]] *= TRAINING_RESOLUTION / 1000
    reference.index += 1
    return reference


def _correct_units(cases: pd.DataFrame) -> pd.DataFrame:
    """Convert the published `cases` to the forest's units. rough_cor cannot be corrected without the scans."""
    cases = cases.drop(columns="rfscore")  # This score belongs to the uncorrected values.
    cases[["D", "sd_D"]] *= TRAINING_RESOLUTION / CASE_RESOLUTION
    cases[["mismatches", "non_cms"]] /= CASE_RESOLUTION  # Convert from per 1,000 samples to per mm.
    return cases


def load_hamby(model: str | None = None) -> Study:
    """Return the Hamby study with its cases as published. `model` is a model key; None selects the default."""
    return _load_study(*load_builtin_metadata(PUBLISHED_STUDY, model))


def load_hamby_corrected(model: str | None = None) -> Study:
    """Return the study of `load_hamby(model)` with its cases converted to the forest's units."""
    return _load_study(*load_builtin_metadata(CORRECTED_STUDY, model))


def load_hamby_for_user_cases(caveats: Mapping[str, str], model: str = "rtrees") -> Study:
    """Return the Hamby study for scoring a user's cases. `caveats`, by feature, replace the built-in ones."""
    metadata, _ = load_builtin_metadata(PUBLISHED_STUDY, model)
    return _load_study(metadata, make_bullet_glossary(caveats))


def _load_study(metadata: StudyMetadata, glossary: dict[str, dict[str, str]]) -> Study:
    """Build the study from the installed files. The keys of `glossary` are its features, in column order."""
    if not is_installed():
        raise InputError("The Hamby study is not installed. " + options.FETCH_HAMBY)
    reference = read_reference()
    cases = _correct_units(_read_csv(CASES_FILE)) if metadata.corrected else _read_csv(CASES_FILE)
    weights = np.where(reference.samesource == "TRUE", 1, NON_MATCH_WEIGHT)
    features = list(glossary)

    def convert_forest() -> Arrays:
        report("Converting the published forest", len(FILES) / (len(FILES) + 1))
        _open_verified_file(FOREST_FILE)
        forest = Study(load_model(get_directory() / FOREST_FILE), reference[features], weights=weights).model.trees
        assert forest is not None
        return forest.to_arrays()

    model: object = make_bullet_model_spec(metadata.model)
    if metadata.model == "rtrees":
        # The key includes the reference, because the node covers are computed from it.
        key = "rtrees", FILES[FOREST_FILE].sha256, reference[features].to_numpy(), weights
        model = TreeModel.from_arrays(SHARED_CACHE.get_or_compute(key, convert_forest, always_persist=True))
    reference, cases = reference[[*features, "samesource"]], cases.set_index("case")
    return Study(model, reference, cases, target="samesource", weights=weights, glossary=glossary, metadata=metadata)
