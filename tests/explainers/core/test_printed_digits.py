"""Row 98: a printed change or condition has enough digits to be true."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import explainers as ex
from explainers.narratives.counterfactuals import describe_flip, format_score_change


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_flip_beside_a_split_prints_different_values(dtype):
    table = pd.DataFrame({"x": [0.5, 2.0, 4.68, 4.6812, 7.0, 9.5]}, dtype=dtype)
    study = ex.Study(DecisionTreeClassifier().fit(table, [0, 0, 0, 1, 1, 1]), table)
    assert describe_flip(study, 3, ex.smallest_flip(study, 3)).startswith("Changing x from 4.681 to 4.68 makes")


def test_edited_score_differs_from_the_original():
    table = pd.DataFrame({"x": np.linspace(0, 1, 9)})
    regression = ex.Study(lambda rows: rows.x, table)
    classification = ex.Study(lambda rows: np.c_[1 - rows.x, rows.x], table)
    assert format_score_change(regression, 4.681, 4.684) == ("4.681", "4.684")
    assert format_score_change(classification, 0.711, 0.714) == ("0.711", "0.714")
    assert format_score_change(classification, 0.711, 0.711 + 1e-15) == ("0.71", "0.71")


def test_surrogate_tree_prints_nested_thresholds_differently():
    table = pd.DataFrame({"x": np.r_[np.linspace(0, 9, 100), np.linspace(4.678, 4.684, 200)]})
    study = ex.Study(lambda rows: rows.x.between(4.680, 4.682).astype(float), table)
    conditions = [branch.condition for branch in ex.tree_surrogate(study, depth=2).rules.nodes]
    thresholds = sorted({float(re.split("[≤>]", condition)[1]) for condition in conditions[1:]})
    assert thresholds == pytest.approx([4.680, 4.682], abs=1e-4)


def test_median_groups_satisfy_their_printed_condition():
    table = pd.DataFrame({"year": np.arange(2016, 2024).repeat(5)})
    study = ex.Study(DecisionTreeClassifier().fit(table, table.year % 2), table)
    assert set(ex.fairness(study, "year").rates.index) == {"≤ 2019.5", "> 2019.5"}
