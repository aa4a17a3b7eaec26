"""`smallest_flip` with locked and bounded features."""

import numpy as np
import pytest

import explainers as ex
from tests.support.helpers import make_mixed_dataset


@pytest.fixture(scope="module")
def study():
    x, y = make_mixed_dataset()
    return ex.Study(None, x[:300], x[300:], target=np.where(y[:300] > 14, "big", "small"), positive="big")


@pytest.mark.parametrize(
    "bounds",
    [{"count": (9.5, 20), "colour": ["red", "Grey"]}, "9.5 <= count <= 20 and colour in (red, grey)"],
    ids=["mapping", "text"],
)
def test_flip_respects_constraints(study, bounds):
    changed = set()
    for case in study.ids[:40]:
        flip = ex.smallest_flip(study, case, locked=["size"], bounds=bounds)
        if flip is None:
            continue
        changed |= set(flip.changes)
        assert 10 <= flip.changes.get("count", 10) <= 20
        assert flip.changes.get("colour", "red") in ("red", "grey")
        assert (
            ex.what_if(study, case, flip.changes).predicted_classes[0]
            != study.predicted_classes[study.ids.get_loc(case)]
        )
    assert changed == {"count", "colour", "sealed"}
    assert ex.smallest_flip(study, study.ids[0], locked=study.features) is None


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"locked": ["sise"]}, "Did you mean 'size'"),
        ({"bounds": {"size": (9, 3)}}, "above its upper"),
        ({"bounds": {"size": 3}}, "must be a pair"),
        ({"bounds": {"colour": ["pink"]}}, "no colour of 'pink'"),
        ({"bounds": "size >= 3 or count <= 2"}, "joined by “and”"),
    ],
)
def test_invalid_flip_constraints_raise_input_error(study, constraints, message):
    with pytest.raises(ex.InputError, match=message):
        ex.smallest_flip(study, study.ids[0], **constraints)
