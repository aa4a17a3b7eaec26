"""The example scans: two bullets of Hamby set 44 and four of set 252."""

import csv
from dataclasses import dataclass
from pathlib import Path

from explainers.bullets import hamby
from explainers.bullets.download import PublishedFile, install_files
from explainers.bullets.scans.ground_truth import TRUTH_FILE
from explainers.core.paths import get_asset_directory, get_studies_directory


@dataclass(frozen=True)
class ExampleScanSet:
    """An example study of scans: its `subdirectory` of the installed scans, its truth and its display texts."""

    subdirectory: str
    title: str
    credit: str
    truth_rows: tuple[str, ...]  # The lines of its truth.csv, without the header.
    caveats: tuple[str, ...] = ()

    @property
    def directory(self) -> Path:
        return get_studies_directory() / "scans" / self.subdirectory


EXAMPLES = {
    "scans-44": ExampleScanSet(
        "hamby44",
        "Hamby 44 scans",
        "Scans: CSAFE, of James Hamby's bullets.",
        truth_rows=("Br1_B1,1,1", "Br1_B2,1,5"),
    ),
    "scans-252": ExampleScanSet(
        "hamby252",
        "Hamby 252 scans",
        "Scans: Xiaoyu Zheng of NIST, of James Hamby's bullets.",
        truth_rows=("Br1_B1,1,1", "Br1_B2,1,3", "Br2_B1,2,1", "Br2_B2,2,2"),
        caveats=("rtrees learnt from this set, so it scores these bullets better than it would new ones.",),
    ),
}
DEFAULT_EXAMPLE = "scans-44"


def list_published_files() -> dict[str, PublishedFile]:
    """Return the location and hash of every example scan, by its relative installation path."""
    with (get_asset_directory("data") / "example_scans.csv").open(encoding="utf-8") as file:
        return {row["name"]: PublishedFile(row["address"], row["sha256"]) for row in csv.DictReader(file)}


def is_installed() -> bool:
    return all(example.directory.is_dir() for example in EXAMPLES.values())


def fetch_scans(source: str | Path | None = None) -> Path:
    """Install the example scans, after which `load_study` accepts "scans-44" and "scans-252".

    Parameters
    ----------
    source : str or Path, optional
        A directory that contains the directories hamby44 and hamby252. By default the scans are downloaded from GitHub,
        together with the Hamby study, whose forest scores them.

    Returns
    -------
    Path
        The directory of the installed scans.

    Raises
    ------
    InputError
        If a file is unavailable or has the wrong SHA-256 hash. No scan is installed in that case.

    Examples
    --------
    >>> import explainers as ex
    >>> ex.fetch_scans().name  # doctest: +SKIP
    'scans'
    """
    if source is None and not hamby.is_installed():
        hamby.fetch_hamby()
    truth_files = {
        f"{example.subdirectory}/{TRUTH_FILE}": "\n".join(["bullet,barrel,first_land", *example.truth_rows, ""])
        for example in EXAMPLES.values()
    }
    install_files("scans", list_published_files(), source, truth_files)
    return get_studies_directory() / "scans"
