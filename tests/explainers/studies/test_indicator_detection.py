"""Row 58: which columns count as a group of mutually exclusive indicators."""

import numpy as np
import pandas as pd
import pytest

import explainers as ex

ROW_COUNT = 400
PLANS = ["basic", "pro", "pro_plus", "team"]


def make_table():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": random.normal(size=ROW_COUNT),
            "plan": random.choice(PLANS, ROW_COUNT, p=[0.4, 0.3, 0.02, 0.28]),
            "home_type": random.choice(["flat", "house", "tent"], ROW_COUNT),
        }
    )


def make_study(table, **options):
    return ex.Study(lambda rows: np.zeros(len(rows)), table, **options)


def get_levels(table, **options):
    return {group.feature.name: list(group.feature.levels) for group in make_study(table, **options).feature_map.groups}


def make_rare_flags(names, count=4):
    """Flags that are exclusive, as independent ones with so few ones usually are."""
    return pd.DataFrame({name: np.arange(ROW_COUNT) // count == index for index, name in enumerate(names)})


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize(
    ("dtype", "separator"), [(bool, "_"), (int, "="), (float, "."), ("uint8", " - "), ("boolean", "__"), (int, "")]
)
def test_get_dummies_is_detected(dtype, separator, drop_first):
    table = pd.get_dummies(make_table(), dtype=dtype, prefix_sep=separator, drop_first=drop_first)
    levels = get_levels(table)
    assert levels["plan"] == ["(other)" if drop_first else "basic", *PLANS[1:]]
    assert [len(group_levels) for group_levels in levels.values()] == [4, 3]


@pytest.mark.parametrize("drop_first", [False, True])
def test_shuffled_columns_are_grouped_by_prefix(drop_first):
    table = pd.get_dummies(make_table(), drop_first=drop_first).assign(home_owner=np.arange(ROW_COUNT) % 2)
    levels = get_levels(table.sample(frac=1, axis=1, random_state=1))
    assert {name: len(group_levels) for name, group_levels in levels.items()} == {"plan": 4, "home_type": 3}


@pytest.mark.parametrize("levels", [["0.5", "0.7"], ["(0, 9]", "(9, 20]"], ["-1", "-2"], ["2024-01-05", "2024-01-09"]])
def test_punctuation_in_levels_is_not_part_of_the_prefix(levels):
    assert get_levels(pd.get_dummies(pd.DataFrame({"dose_2": levels * 20}))) == {"dose_2": levels}


def test_flag_with_the_same_prefix_stays_outside_the_group():
    table = pd.get_dummies(make_table().assign(plan_changed=np.arange(ROW_COUNT) % 2))
    assert get_levels(table)["plan"] == PLANS


def test_columns_without_prefix_are_detected():
    dummies = pd.get_dummies(make_table().home_type)
    assert get_levels(dummies) == {"flat / house / tent": ["flat", "house", "tent"]}
    assert get_levels(dummies.to_numpy(float)[:, 1:]) == {"x0 / x1": ["(other)", "x0", "x1"]}


def test_level_that_the_reference_lacks_belongs_to_the_group():
    table = pd.get_dummies(make_table())
    assert get_levels(table[~table.plan_team])["plan"] == PLANS


def test_rows_with_a_missing_category_do_not_prevent_detection():
    table = pd.get_dummies(make_table()[["plan"]], dtype=float)
    table.iloc[:9] = np.nan
    assert get_levels(table) == {"plan": PLANS}


@pytest.mark.parametrize("names", [["vip", "fraud", "staff"], ["is_vip", "is_staff"], ["code_1", "code_2", "code_3"]])
def test_rare_flags_are_not_merged(names):
    assert get_levels(make_rare_flags(names)) == {}


def test_rare_flag_beside_a_group_is_not_merged():
    table = pd.get_dummies(make_table()[["plan"]], drop_first=True, prefix_sep="")
    table["vip"] = table.index == table.sum(axis=1).argmin()
    assert get_levels(table) == {"plan": ["(other)", *PLANS[1:]]}


def test_many_independent_sparse_flags_are_not_merged():
    flags = np.random.default_rng(0).random((ROW_COUNT, 300)) < 0.01
    assert get_levels(pd.DataFrame(flags).add_prefix("word_")) == {}


def test_declared_groups_replace_the_detection():
    flags = make_rare_flags(["code_1", "code_2"])
    assert "exclusive by chance: code_1, code_2" in " ".join(make_study(flags).metadata.notes)
    assert get_levels(flags, indicators={"code": list(flags)}) == {"code": ["(other)", "1", "2"]}
    assert get_levels(pd.get_dummies(make_table()), indicators={}) == {}


@pytest.mark.parametrize(
    ("indicators", "message"),
    [
        ({"g": ["plan_pro", "home_type_flat"]}, "not mutually exclusive"),
        ({"g": ["plan_pro", "age"]}, "age, which is not a 0/1 column"),
        ({"age": ["plan_pro", "plan_team"]}, "name of a column"),
        ({"g": "plan_pro"}, "at least two columns"),
        (["plan_pro"], "indicators must be"),
    ],
)
def test_invalid_declaration_is_rejected(indicators, message):
    with pytest.raises(ex.InputError, match=message):
        make_study(pd.get_dummies(make_table()), indicators=indicators)


@pytest.mark.parametrize(
    ("declaration", "expected_names"),
    [
        ("", ["plan", "home_type"]),
        ("[indicators]", []),
        ('[indicators]\ntier = ["plan_pro", "plan_team"]', ["tier"]),
    ],
)
def test_manifest_replaces_the_detection(tmp_path, declaration, expected_names):
    table = pd.get_dummies(make_table(), dtype=int)
    table.assign(y=table.age > 0).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(
        f'format = 1\n[data]\nreference = "data.csv"\n[columns]\ny = {{ role = "target" }}\n{declaration}'
    )
    study = ex.load_study(tmp_path / "study.toml", model="logistic")
    assert [group.feature.name for group in study.feature_map.groups] == expected_names
