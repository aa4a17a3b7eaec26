"""`CaseDomain`: the one extension point through which a subject area gives meaning to a table of cases."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from explainers.studies.study import Study

# The subclasses of CaseDomain, in order of precedence. They are named as text because they import this package.
DOMAIN_CLASS_PATHS = ("explainers.bullets.domain:LandPairDomain",)


@dataclass(frozen=True)
class CaseDomain:
    """What the cases of a study are. This base class describes independent rows with no further structure.

    `columns` maps the domain's roles to the columns of the cases that identify each case and are not features.
    """

    columns: Mapping[str, str] = field(default_factory=dict)

    # Whether a case compares two items. A class whose label means "match" is then the positive one by default.
    is_pairwise: ClassVar[bool] = False
    truth_columns: ClassVar[tuple[str, ...]] = ()  # Columns that reveal the target, and are not features.
    column_reason: ClassVar[str] = ""  # A sentence that says why one of `columns` is not a feature.
    empty_case_reason: ClassVar[str] = ""  # If set, why a case with only missing values cannot be scored.
    self_comparison_text: ClassVar[str] = ""  # A clause that describes the cases of `find_self_comparisons`.
    case_subject: ClassVar[str] = ""  # The plural subject that is "called" a class while the domain is active.

    @classmethod
    def detect(cls, names: pd.Index, columns: Mapping[str, str] | None) -> Self | None:
        """Return an instance if this domain applies to the column `names` or the explicit `columns`; otherwise None."""
        return None

    def find_self_comparisons(self, cases: pd.DataFrame) -> np.ndarray:
        """Return the mask of the `cases` that compare an item with itself, which statistics exclude."""
        return np.zeros(len(cases), bool)

    def refine_errors(self, errors_by_row: dict[int, str], ids: pd.Index, measured_from: object) -> dict[int, str]:
        """Return `errors_by_row` with the same keys, and any more specific reasons that `measured_from` has.

        `ids` holds the id of each row. `measured_from` is the argument of `Study.with_cases`.
        """
        return errors_by_row

    def is_active(self, study: "Study") -> bool:
        """Return whether the domain's own views are available, which can depend on the model of `study`."""
        return False

    def get_notes(self, study: "Study") -> list[str]:
        """Return the reasons why the domain is not active for `study`, if the user should know them."""
        return []

    def describe_cases(self, study: "Study", case_slice: slice) -> list[str] | None:
        """Return the text that follows the id in the title of each case in `case_slice`; None if there is none."""
        return None

    def get_case_tags(self, study: "Study", case_index: int) -> list[str]:
        """Return the short labels that the header of the case at `case_index` displays."""
        return []

    def find_example_cases(self, study: "Study") -> np.ndarray:
        """Return the mask of the scorable cases of `study` that are suitable as examples."""
        return study.scorable_mask

    def select_default_case(self, study: "Study") -> str:
        """Return the id of the case to show first. `study` must have a scorable case."""
        return str(study.ids[study.scorable_mask.argmax()])


def detect_domain(names: pd.Index, columns: Mapping[str, str] | None = None) -> CaseDomain:
    """Return the domain of a table with the column `names`. `columns` maps roles to names, if the user gave them."""
    domains = (pkgutil.resolve_name(path).detect(names, columns) for path in DOMAIN_CLASS_PATHS)
    return next(filter(None, domains), CaseDomain())
