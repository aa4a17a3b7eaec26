"""Small datasets and models, a brute-force Shapley oracle, and runners for the command line."""

import io
import math
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from explainers import Study, explain_floor, explain_lime, explain_shap
from limewood.cli.commands import run_command

PROJECT_ROOT = Path(__file__).parents[2]
ORACLE_ROOT, FIXTURE_ROOT = PROJECT_ROOT / "tests" / "oracles", PROJECT_ROOT / "tests" / "fixtures"
EXPLAIN_FUNCTIONS = (explain_lime, explain_shap, explain_floor)
LIMEWOOD_COMMAND = [sys.executable, "-m", "limewood"]


def make_numeric_dataset(row_count=300, column_count=4, seed=0):
    """Return standard normal features x0, x1, … and a noisy target that depends on the first three."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.standard_normal((row_count, column_count))).add_prefix("x")
    return x, x.x0 + x.x1 * x.iloc[:, 2 % column_count] + 0.3 * rng.standard_normal(row_count)


def make_mixed_dataset(row_count=400, seed=0):
    """Return float (with missing values), integer, text and Boolean features, and a numeric target."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "size": np.where(rng.random(row_count) < 0.15, np.nan, rng.normal(10, 2, row_count).round(3)),
            "count": rng.integers(0, 30, row_count),
            "colour": rng.choice(["red", "green", "blue", "grey"], row_count),
            "sealed": rng.random(row_count) < 0.4,
        }
    )
    y = (
        x["size"].fillna(15)
        + x["count"] / 10
        + 3 * x.colour.isin(["red", "blue"])
        + x.sealed
        + rng.normal(0, 0.5, row_count)
    )
    return x, y


def fit_forest(x, y, tree_count=12, weights=None, **options):
    """Fit a seeded random forest: a regressor if `y` is floating point, else a classifier."""
    forest_class = RandomForestRegressor if np.asarray(y).dtype.kind == "f" else RandomForestClassifier
    return forest_class(tree_count, random_state=0, **options).fit(x, y, weights)


def make_forest_study(x, y, cases=None, **options):
    """Return a study of a forest fitted to `x` and `y`, whose default `cases` are the first 20 rows."""
    return Study(fit_forest(x, y, **options), x, x[:20] if cases is None else cases, target=y)


def assert_additive(result):
    """Assert that base plus attributions equals the prediction and, except for LIME, the model's score."""
    scale = max(result.score.abs().max(), 1)
    np.testing.assert_allclose(result.base + result.weights.sum(axis=1), result.prediction, rtol=0, atol=1e-9 * scale)
    if result.method != "lime":
        np.testing.assert_allclose(result.prediction, result.score, rtol=0, atol=1e-9 * scale)


def compute_brute_force_shap(trees, row, groups, output=0):
    """Return the path-dependent Shapley values of `row` by enumerating all coalitions.

    `trees` are scikit-learn `tree_` objects, whose outputs are averaged. Each of `groups` is one player, given as a
    list of column indices.
    """

    def compute_expectation(tree, coalition_columns, node=0):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return tree.value[node, 0, output]
        if tree.feature[node] in coalition_columns:
            value = np.float32(row[tree.feature[node]])
            goes_left = tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
            return compute_expectation(tree, coalition_columns, left if goes_left else right)
        cover = tree.weighted_n_node_samples
        return (
            cover[left] * compute_expectation(tree, coalition_columns, left)
            + cover[right] * compute_expectation(tree, coalition_columns, right)
        ) / cover[node]

    player_count = len(groups)
    subsets = [
        frozenset(players) for size in range(player_count + 1) for players in combinations(range(player_count), size)
    ]
    coalition_values = {
        s: np.mean([compute_expectation(tree, {j for i in s for j in groups[i]}) for tree in trees]) for s in subsets
    }
    return [
        sum(
            (coalition_values[s | {i}] - coalition_values[s]) / (player_count * math.comb(player_count - 1, len(s)))
            for s in subsets
            if i not in s
        )
        for i in range(player_count)
    ]


def run_limewood(*arguments, expect_failure=False, cwd="."):
    """Run the command in this process, and return its exit status and output as `subprocess.run` would."""
    arguments = list(map(str, arguments))
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with chdir(cwd), redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as exit_info:
        run_command(arguments)
    status = exit_info.value.code or 0
    if isinstance(status, str):  # The interpreter prints such a message and exits with status 1.
        print(status, file=stderr)
        status = 1
    assert (status != 0) == expect_failure, stderr.getvalue()
    stdout.seek(0)
    return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.getvalue())


def run_limewood_process(*arguments, expect_failure=False, **options):
    """Run the command in a subprocess, for tests of its environment, file descriptors, limits or cold caches."""
    command = [*LIMEWOOD_COMMAND, *map(str, arguments)]
    completed = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
    assert (completed.returncode != 0) == expect_failure, completed.stderr
    assert "Traceback" not in completed.stderr
    return completed


def parse_stdout_table(completed):
    return pd.read_csv(io.StringIO(completed.stdout), dtype={"case": str, "label": str}, float_precision="round_trip")
