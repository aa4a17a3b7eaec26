"""The errors of `what_if`."""

import pytest
from sklearn.linear_model import LogisticRegression

import explainers as ex
from tests.support.helpers import make_numeric_dataset


def test_error_for_unscorable_change_names_the_change():
    """Row 98: the message used to end in "Choose another case"."""
    features, _ = make_numeric_dataset()
    study = ex.Study(LogisticRegression().fit(features, features.x0 > features.x0.median()), features)
    with pytest.raises(ex.InputError, match=r"^Case 4 cannot be scored with these changes: x0 is missing[^.]*\.$"):
        ex.what_if(study, 4, {"x0": None})
