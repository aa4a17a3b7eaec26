"""`ScanSet`: a directory of scans, with every land compared with every land of each other bullet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, groupby, product
from pathlib import Path

import numpy as np
import pandas as pd

from explainers.bullets.land_columns import LAND_ROLES
from explainers.bullets.lands import DEFAULT_LAND_COUNT, MIN_LAND_COUNT
from explainers.bullets.scans import withholding
from explainers.bullets.scans.bullet_entries import BulletEntry, assign_scans, get_explicit_origins
from explainers.bullets.scans.discovery import ScanFile, list_scan_paths
from explainers.bullets.scans.features import LandComparison, compare_lands
from explainers.bullets.scans.gaps import MIN_SHARED_FRACTION
from explainers.bullets.scans.ground_truth import BulletOrigin, label_land_pairs, read_origins
from explainers.bullets.scans.land_reader import Land, LandReader
from explainers.bullets.scans.orientation import BulletPair, OrientationResult, orient_bullets
from explainers.bullets.scans.pair_features import MEASURED_COLUMNS, LandPairJob, measure_pairs
from explainers.bullets.scans.settings import Adjustments, ScanSettings
from explainers.bullets.scans.x3p import Scan
from explainers.core.cached_property import locked_cached_property
from explainers.core.errors import InputError, find_name_index
from explainers.runtime.parallel import map_in_threads
from explainers.studies.metadata import StudyMetadata

LAYOUT_HINT = "Give a directory that has one subdirectory of .x3p files for each bullet."
GAP_REASON = f"gaps leave under {MIN_SHARED_FRACTION:.0%} of the two lands' overlap to compare"


@dataclass(frozen=True, eq=False)
class ScanSet:
    """The lands of a directory of scans and the features of their pairs, under one set of `adjustments`.

    `pairs` has shape (pair_count, 2) and holds indices into `lands`. `values` has one row of `MEASURED_COLUMNS` per
    pair, which is NaN if a land is unusable. A pair's case id is its index plus 1, which no adjustment changes.
    """

    metadata: StudyMetadata
    reader: LandReader
    origins: dict[str, BulletOrigin]
    adjustments: Adjustments
    lands: tuple[Land, ...]
    pairs: np.ndarray
    values: np.ndarray
    orientation: OrientationResult
    gap_dependent_pairs: frozenset[BulletPair] = frozenset()  # Depends on the model, so `attach_scan_set` sets it.
    # The latest result of `with_adjustments`, shared by all copies.
    _latest: list["ScanSet"] = field(default_factory=list)

    @locked_cached_property
    def bullets(self) -> dict[str, list[Land]]:
        """The lands of each bullet, sorted by number."""
        by_bullet = groupby(self.lands, lambda land: land.file.bullet)
        return {bullet: sorted(lands, key=lambda land: land.number or np.inf) for bullet, lands in by_bullet}

    def find_land(self, name: str) -> Land:
        return self.lands[find_name_index(name, [land.file.name for land in self.lands], "scan")]

    def load_scan(self, land: Land) -> Scan:
        return self.reader.load_scan(land.file, land.effective_adjustment)

    def get_case_lands(self, case: object) -> tuple[Land, Land]:
        if not str(case).isdecimal() or int(str(case)) not in self.table.index:
            raise InputError(f"There is no case {str(case)!r}.")
        first, second = self.pairs[int(str(case)) - 1]
        return self.lands[first], self.lands[second]

    def compare_case(self, case: object) -> LandComparison:
        """Return the comparison of the two lands of the id `case`. Raises `InputError` if it has no score."""
        signatures = []
        lands = self.get_case_lands(case)
        if (pair := (lands[0].file.bullet, lands[1].file.bullet)) in self.withheld:
            raise InputError(self.describe_withheld(pair))
        for land in lands:
            if land.signature is None or land.adjustment.damaged:
                raise InputError(land.error_message or f"{land.title} is marked as damaged.")
            signatures.append(land.signature)
        first, second = signatures
        return compare_lands(first, second, self.reader.settings.definition)

    @locked_cached_property
    def numbering_errors(self) -> dict[str, str]:
        """Why a scan is excluded for its land number, by path. Of two with one number, an undamaged one is kept."""
        keys = [(land.file.bullet, land.number) for land in self.lands]
        total_counts = Counter(keys)
        undamaged_counts = Counter(key for key, land in zip(keys, self.lands) if not land.adjustment.damaged)
        max_number = self.adjustments.land_count or np.inf
        errors = {}
        for key, land in zip(keys, self.lands):
            name = land.file.name
            duplicate_count = (total_counts if land.adjustment.damaged else undamaged_counts)[key] - 1
            if land.number is None:
                errors[name] = f"{name} is left out: its name does not say which land it is."
            elif land.number > max_number:
                errors[name] = f"{name} is left out: it is land {land.number}, and a bullet has {max_number}."
            elif duplicate_count:
                errors[name] = f"{name} is left out: another scan is {land.title} too."
        return errors

    @locked_cached_property
    def land_counts(self) -> dict[str, int]:
        """The land count by bullet: the explicit one, else 6 for exactly lands 1 to 6, else the highest number."""
        numbers_by_bullet = {
            bullet: {land.unreversed_number for land in lands if land.unreversed_number}
            for bullet, lands in self.bullets.items()
        }
        max_number = max(set().union(*numbers_by_bullet.values()), default=0)
        inferred_count = max_number if max_number >= MIN_LAND_COUNT else DEFAULT_LAND_COUNT
        default_numbers = set(range(1, DEFAULT_LAND_COUNT + 1))
        explicit_count = self.adjustments.land_count
        return {
            bullet: explicit_count or (DEFAULT_LAND_COUNT if land_numbers == default_numbers else inferred_count)
            for bullet, land_numbers in numbers_by_bullet.items()
        }

    @locked_cached_property
    def withheld(self) -> dict[BulletPair, withholding.Withholding]:
        """The reason why scores are withheld, by bullet pair."""
        reasons = withholding.find_withheld_pairs(self._drop_damaged(self._measured_table), self.orientation)
        return reasons | dict.fromkeys(sorted(self.gap_dependent_pairs), withholding.GAP_DEPENDENT)

    def _drop_damaged(self, table: pd.DataFrame) -> pd.DataFrame:
        damaged_mask = np.array([land.adjustment.damaged for land in self.lands])[self.pairs].any(axis=1)
        return table[~damaged_mask[table.index - 1]]

    @locked_cached_property
    def gap_mask(self) -> np.ndarray:
        """By row of `table`, whether either land has a gap. Definitions that close gaps up, as R does, have none."""
        keeps_gaps = self.reader.definition.spacing is not None
        has_gap = [keeps_gaps and land.signature is not None and land.signature.gap_fraction > 0 for land in self.lands]
        return np.array(has_gap)[self.pairs[self.table.index - 1]].any(axis=1)

    def find_gap_dependent_pairs(self, scores: np.ndarray) -> frozenset[BulletPair]:
        """Return the bullet pairs whose score depends on gaps, given the match `scores` of the rows of `table`."""
        table = self.table.assign(score=scores, has_gap=self.gap_mask)
        return withholding.find_gap_dependent_pairs(self._drop_damaged(table), self.orientation)

    def describe_withheld(self, pair: BulletPair) -> str:
        reason, hint = self.withheld[pair]
        return f"{pair[0]} and {pair[1]} have no score, because {reason}. " + hint

    @locked_cached_property
    def errors_by_case(self) -> dict[str, str]:
        """Why a land pair has no features, by case id, if it is withheld or its usable lands overlap too little."""
        errors = {}
        for case in map(str, self.table.index[self.table.ccf.isna()]):
            first, second = self.get_case_lands(case)
            pair = first.file.bullet, second.file.bullet
            if pair in self.withheld:
                reason = self.withheld[pair].reason
                errors[case] = f"the scores of {pair[0]} and {pair[1]} are withheld, because {reason}"
            elif first.is_usable and second.is_usable:
                errors[case] = GAP_REASON
        return errors

    @locked_cached_property
    def table(self) -> pd.DataFrame:
        """One row per pair of validly numbered lands, by case id. A withheld bullet pair has NaN features."""
        table = self._measured_table.copy()
        withheld_mask = [pair in self.withheld for pair in zip(table.bullet1, table.bullet2)]
        table.loc[withheld_mask, list(MEASURED_COLUMNS)] = np.nan
        origins = {
            bullet: replace(origin, first_land=self.bullets[bullet][0].apply_reversal(origin.first_land))
            for bullet, origin in self.origins.items()
            if bullet in self.bullets
        }
        return table.join(label_land_pairs(table, origins)) if self.origins else table

    @locked_cached_property
    def _measured_table(self) -> pd.DataFrame:
        """`table` without the truth, and before any features are withheld."""
        numbered_mask = np.array([land.file.name not in self.numbering_errors for land in self.lands])
        pair_indices = np.flatnonzero(numbered_mask[self.pairs].all(axis=1))
        pairs = self.pairs[pair_indices]
        bullets = np.array([land.file.bullet for land in self.lands], object)
        numbers = np.array([land.number or 0 for land in self.lands])
        land_counts = np.array([self.land_counts[bullet] for bullet in bullets])
        id_columns = dict(zip(LAND_ROLES, (self.metadata.title, *bullets[pairs].T, *numbers[pairs].T)))
        measured_columns = dict(zip(MEASURED_COLUMNS, self.values[pair_indices].T))
        table = pd.DataFrame(id_columns | measured_columns, index=pair_indices + 1)
        table["land_count"] = land_counts[pairs].max(axis=1)
        return table

    def with_adjustments(self, adjustments: Adjustments) -> "ScanSet":
        """Return this set under `adjustments`. Only the lands that changed since the last call are measured again."""
        if adjustments == self.adjustments:
            return self
        adjusted = _measure_scan_set(self._latest[0] if self._latest else self, adjustments)
        self._latest[:] = [adjusted]
        return adjusted


def read_scan_set(
    directory: Path,
    metadata: StudyMetadata,
    settings: ScanSettings,
    adjustments: Adjustments,
    scheduler: str | None = None,
    entries: Sequence[BulletEntry] = (),
) -> ScanSet:
    """Read and measure all scans in `directory`, on the Dask `scheduler` if one is given.

    `entries` assign scans to bullets and lands explicitly. Raises `InputError` unless there are two or more bullets.
    """
    title = metadata.title
    files = assign_scans(list_scan_paths(directory), title, entries)
    bullets = list(dict.fromkeys(file.bullet for file in files))
    if len(bullets) < 2:
        raise InputError(f"{title} has {'the scans of only one bullet' if files else 'no .x3p files'}. {LAYOUT_HINT}")
    pairs = _list_land_pairs(files)
    unmeasured = ScanSet(
        metadata,
        LandReader(directory, settings),
        get_explicit_origins(entries) | read_origins(directory, bullets),
        adjustments,
        lands=tuple(Land(file, adjustments.get_for_scan(file.name)) for file in files),
        pairs=pairs,
        values=np.full((len(pairs), len(MEASURED_COLUMNS)), np.nan),
        orientation=OrientationResult({}, {}),
    )
    return _measure_scan_set(unmeasured, adjustments, scheduler)


def _list_land_pairs(files: list[ScanFile]) -> np.ndarray:
    """Return all pairs of indices into `files`, which are sorted by bullet, that belong to different bullets."""
    indices_by_bullet = [list(indices) for _, indices in groupby(range(len(files)), lambda index: files[index].bullet)]
    return np.array([pair for first, second in combinations(indices_by_bullet, 2) for pair in product(first, second)])


def _measure_scan_set(previous: ScanSet, adjustments: Adjustments, scheduler: str | None = None) -> ScanSet:
    """Return `previous` under `adjustments`, reusing the features of pairs whose signatures are unchanged."""
    names = [land.file.name for land in previous.lands]
    if unknown_names := [name for name in adjustments.scans if name not in names]:
        raise InputError(f"{unknown_names[0]} has an adjustment, but is not among the scans.")

    def read_land(land: Land) -> Land:
        return previous.reader.load_land(land.file, adjustments.get_for_scan(land.file.name))

    lands = tuple(map_in_threads(read_land, previous.lands, "Reading the scans"))
    land_counts = replace(previous, adjustments=adjustments, lands=lands).land_counts
    lands, orientation = orient_bullets(lands, land_counts, previous.reader)
    signatures = {index: land.signature for index, land in enumerate(lands) if land.signature and land.is_usable}
    changed_land_mask = np.array([new.signature is not old.signature for new, old in zip(lands, previous.lands)])
    changed_mask = changed_land_mask[previous.pairs].any(axis=1)
    measure_mask = changed_mask & np.isin(previous.pairs, list(signatures)).all(axis=1)
    values = previous.values.copy()
    values[changed_mask] = np.nan
    job = LandPairJob(signatures, previous.reader.settings.definition)
    values[measure_mask] = measure_pairs(job, previous.pairs[measure_mask], scheduler)
    return replace(previous, adjustments=adjustments, lands=lands, values=values, orientation=orientation)
