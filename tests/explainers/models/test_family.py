"""Selection of a family for a model, and its precedence."""

import pytest
from sklearn.ensemble import IsolationForest, RandomForestRegressor
from sklearn.linear_model import Ridge, SGDOneClassSVM

from explainers.models import family
from explainers.models.families import BUILTIN_FAMILIES
from explainers.models.family import Family, register, resolve_family
from tests.support.helpers import make_numeric_dataset


def iterate_subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from iterate_subclasses(subclass)


def test_every_family_that_recognizes_models_has_a_precedence():
    builtin = [cls for cls in iterate_subclasses(Family) if cls.__module__.startswith("explainers.")]
    assert {cls for cls in builtin if {"takes", "model_modules"} & vars(cls).keys()} == set(BUILTIN_FAMILIES)


@pytest.mark.parametrize(
    ("model", "expected"),
    [(SGDOneClassSVM(), ["SklearnLinear", "OutlierDetector"]), (IsolationForest(n_estimators=2), ["OutlierDetector"])],
    ids=str,
)
def test_first_matching_family_is_selected(model, expected):
    model.fit(make_numeric_dataset(30)[0])
    assert [cls.__name__ for cls in BUILTIN_FAMILIES if cls.takes(model)] == expected
    assert type(resolve_family(model)).__name__ == expected[0]


def test_registered_family_precedes_builtin_families(monkeypatch):
    monkeypatch.setattr(family, "FAMILIES", list(BUILTIN_FAMILIES))

    @register
    class CustomForest(Family):
        model_modules = (RandomForestRegressor.__module__,)

    assert type(resolve_family(RandomForestRegressor())) is CustomForest
    assert type(resolve_family(Ridge())) is Family
