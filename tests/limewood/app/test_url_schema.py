"""The URL keys, their defaults and their resets are the bookmark format, and each type of key parses its text."""

import pytest

from explainers.core.errors import InputError
from limewood.app.dashboard import PAGES
from limewood.app.kit.url_keys import FlagKey, FloatKey, IntegerKey, ListKey, MappingKey
from limewood.app.page import collect_url_keys
from limewood.app.url_schema import SHARED_KEYS

KEYS = list(dict.fromkeys([*SHARED_KEYS, *collect_url_keys(PAGES)]))
EXPECTED_DEFAULTS = """
v=3 page=explain study= model= label= threshold= case= edits= adjustments= revision= cohort= sampling=tree-score
bins=3 n_features=3 selection=auto distance= gower_power= kernel_width= radius= surrogate=ridge samples= seed=0
draws= neighbours= keep= score_class= present=0 reveal=0 before= explain.view=plots explain.side=lime
explain.filter=all explain.search= explain.stop= explain.tour= explain.form=force explain.lime=bars explain.feature=
explain.tree=1 explain.sort=+case explain.background= explain.unit=log-odds explain.groups=0 explain.locked=
explain.bounds= bullets.pair= bullets.method=shap scans.land= lab.view=compare lab.neighbours=near,classic
lab.sampling=quantile,equal,tree-label,tree-score,normal,kde lab.bins=2,3,4,5,6 lab.n_features=3 lab.surrogate=ridge
lab.selection=auto lab.keep=usual lab.distance=gower lab.gower_power=1 lab.kernel_width=usual lab.rank=1 lab.x=
lab.y= lab.several=classic,lime,equal,five,tree lab.setting= forest.view=overview forest.rows=reference
forest.order= forest.colour= forest.k= forest.leaves= forest.from= forest.feature= forest.by= forest.x= forest.y=
forest.flat=0 forest.of=reference forest.part= forest.shade= forest.zoom=0 forest.solid=0 forest.on=cases
forest.itself=0 forest.depth=3 forest.other= forest.attribute= forest.against= forest.rival= data.view=study
data.from=0
"""
EXPECTED_RESETS = {
    "study": """
        model label case edits reveal threshold kernel_width keep bins n_features explain.filter explain.search
        explain.stop bullets.pair forest.other explain.background adjustments scans.land cohort forest.against
        forest.rival explain.locked explain.bounds score_class
    """,
    "model": "explain.tree",
    "cohort": "case edits reveal score_class",
    "case": "edits reveal",
    "bullets.pair": "reveal",
    "present": "reveal",
    "page": "reveal",
    "forest.view": "reveal",
    "sampling": "samples",
}


def test_keys_keep_their_order_and_defaults():
    assert [f"{key}={key.default}" for key in KEYS] == EXPECTED_DEFAULTS.split()


def test_keys_reset_their_dependent_keys():
    actual = {(trigger, key) for key in KEYS for trigger in key.reset_by}
    assert actual == {(trigger, key) for trigger, keys in EXPECTED_RESETS.items() for key in keys.split()}


@pytest.mark.parametrize(
    ("key_type", "text", "expected"),
    [
        (FlagKey, "1", True),
        (FlagKey, "true", False),
        (ListKey, "a,,b", ["a", "b"]),
        (FloatKey, "0.25", 0.25),
        (FloatKey, "inf", None),
        (FloatKey, "x", None),
        (IntegerKey, " 2.9", 2),
        (IntegerKey, " ", None),
        (MappingKey, '{"age": 30}', {"age": "30"}),
        (MappingKey, "", {}),
    ],
)
def test_key_parses_text(key_type, text, expected):
    assert key_type("page.key").parse(text) == expected


@pytest.mark.parametrize(
    ("key_type", "text"), [(IntegerKey, "x"), (IntegerKey, "nan"), (MappingKey, "[1"), (MappingKey, "[1]")]
)
def test_parse_error_names_key_and_text(key_type, text):
    with pytest.raises(InputError, match="page.key") as error:
        key_type("page.key").parse(text)
    assert repr(text) in str(error.value)
