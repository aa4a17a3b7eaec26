"""`CaseDomain` as an extension point."""

import numpy as np
import pandas as pd

import explainers as ex
from explainers.bullets.domain import LandPairDomain
from explainers.narratives.cases import format_case_title
from explainers.studies import domain
from explainers.studies.domain import CaseDomain, detect_domain


class PhotoPairDomain(CaseDomain):
    is_pairwise = True
    empty_case_reason = "a photo is unreadable"
    self_comparison_text = "a photo is compared with itself"

    @classmethod
    def detect(cls, names, columns):
        return cls({"first": "left", "second": "right"}) if "left" in names else None

    def find_self_comparisons(self, cases):
        return (cases.left == cases.right).to_numpy()

    def describe_cases(self, study, case_slice):
        return (study.cases.left + " vs " + study.cases.right).iloc[case_slice].tolist()


def test_domain_is_detected_from_column_names_or_explicit_columns():
    names = pd.Index(["Bullet 1", "bullet2", "land_1", "land2", "ccf"])
    expected = {"bullet1": "Bullet 1", "bullet2": "bullet2", "land1": "land_1", "land2": "land2"}
    assert detect_domain(names) == LandPairDomain(expected)
    assert detect_domain(names[1:]) == CaseDomain()
    assert detect_domain(names[1:], {"bullet1": "ccf"}) == LandPairDomain({"bullet1": "ccf"})


def test_another_domain_controls_titles_errors_and_exclusions(monkeypatch):
    monkeypatch.setattr(domain, "PhotoPairDomain", PhotoPairDomain, raising=False)
    monkeypatch.setattr(domain, "DOMAIN_CLASS_PATHS", (f"{domain.__name__}:PhotoPairDomain",))
    reference = pd.DataFrame({"x": np.linspace(0, 1, 20), "y": np.linspace(1, 0, 20)})
    cases = pd.DataFrame({"x": [0.9, 0.1, 1, np.nan], "y": [0, 1, 0, np.nan], "left": "a", "right": list("bcad")})
    study = ex.Study(lambda rows: rows.x.fillna(0), reference, cases, target=reference.x > 0.5, truth=[1, 0, 1, 0])
    assert format_case_title(study, 1) == "Case 1 · a vs c"
    assert study.errors_by_row == {3: "a photo is unreadable"}
    assert "Left out: 1 case in which a photo is compared with itself." in ex.performance(study).notes
