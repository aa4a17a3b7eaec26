"""Convert CatBoost models to and from their JSON dump, and read the trees in a dump.

In CatBoost's terms, a border is a split threshold, and a counter (CTR) is a statistic by level that encodes one or more
categorical columns as a number.
"""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from explainers.models.forest import Tree

ModelDump = dict[str, Any]
MEAN_COUNTER_TYPES = ("BinarizedTargetMeanValue", "FloatTargetMeanValue")
MEAN_COUNTER_ENTRY = np.dtype([("sum", "<f4"), ("count", "<i4")])  # This is the layout in a .cbm file.
FIRST_PLACEHOLDER = 1_000_003


def dump_model(model: Any) -> ModelDump:
    return json.loads(serialize_model(model, "json"))


def build_model(dump: ModelDump) -> Any:
    """Build a CatBoost model from `dump`.

    CatBoost's JSON reader replaces each fractional sum in a mean counter with 0. It is therefore given unique
    integers as placeholders, which are then overwritten with the true sums in the binary form of the model.
    """
    import catboost

    tables, replacements = _replace_sums_with_placeholders(dump.get("ctr_data", {}))
    with tempfile.TemporaryDirectory(prefix="limewood-") as temporary_directory:
        path = Path(temporary_directory, "model.json")
        path.write_text(json.dumps(dump | {"ctr_data": tables} if replacements else dump))
        model = catboost.CatBoost().load_model(str(path), format="json")
    if not replacements:
        return model
    data = serialize_model(model)
    for placeholder_bytes, true_bytes in replacements.items():
        if data.count(placeholder_bytes) > 1:
            raise ValueError("a counter's table cannot be located")
        data = data.replace(placeholder_bytes, true_bytes)
    return catboost.CatBoost().load_model(blob=data)


def serialize_model(model: Any, file_format: str = "cbm") -> bytes:
    """Return `model` as saved in `file_format`. CatBoost can only save to a file."""
    with tempfile.TemporaryDirectory(prefix="limewood-") as temporary_directory:
        path = Path(temporary_directory, "model")
        model.save_model(str(path), format=file_format)
        return path.read_bytes()


def _replace_sums_with_placeholders(tables: dict[str, Any]) -> tuple[dict[str, Any], dict[bytes, bytes]]:
    """Return the counter tables with placeholders, and a map from each changed table's bytes to its true bytes."""
    tables = dict(tables)
    replacements = {}
    first_placeholder = FIRST_PLACEHOLDER
    for identifier, table in tables.items():
        if json.loads(identifier)["type"] not in MEAN_COUNTER_TYPES or not table["hash_map"]:
            continue
        values = list(table["hash_map"])  # The hash, sum and count of each level.
        entries = np.array(list(zip(values[1::3], values[2::3], strict=True)), MEAN_COUNTER_ENTRY)
        true_bytes = entries.tobytes()
        entries["sum"] = values[1::3] = range(first_placeholder, first_placeholder + len(entries))
        first_placeholder += len(entries)
        replacements[entries.tobytes()] = true_bytes
        tables[identifier] = table | {"hash_map": values}
    return tables, replacements


@dataclass(frozen=True)
class SplitCondition:
    """The test of a split on `columns`. A row goes right if it is true.

    A numeric test is `value > border`. `border` is None for a test on categories, which may combine several columns.
    """

    columns: frozenset[int]
    border: float | None = None
    is_true_for_missing: bool = False


def list_conditions(dump: ModelDump) -> list[SplitCondition]:
    """Return the conditions in `split_index` order: numeric borders, one-hot levels, and then counter borders."""
    features = dump["features_info"]
    numeric_features = features.get("float_features", [])
    categorical_features = features.get("categorical_features", [])
    conditions = []
    for numeric in numeric_features:
        is_true_for_missing = numeric["has_nans"] and numeric["nan_value_treatment"] == "AsTrue"
        column = frozenset([numeric["flat_feature_index"]])
        conditions += [SplitCondition(column, border, is_true_for_missing) for border in numeric.get("borders") or ()]
    for categorical in categorical_features:
        column = frozenset([categorical["flat_feature_index"]])
        conditions += [SplitCondition(column)] * len(categorical.get("values", ()))
    numeric_columns = {feature["feature_index"]: feature["flat_feature_index"] for feature in numeric_features}
    category_columns = {feature["feature_index"]: feature["flat_feature_index"] for feature in categorical_features}
    for counter in features.get("ctrs", []):
        columns = frozenset(
            category_columns[element["cat_feature_index"]]
            if "cat_feature_index" in element
            else numeric_columns[element["float_feature_index"]]
            for element in counter["elements"]
        )
        conditions += [SplitCondition(columns)] * len(counter["borders"])
    return conditions


def iterate_splits(dump: ModelDump) -> Iterator[dict[str, Any]]:
    """Yield the JSON object of every split in every tree of `dump`."""
    for tree in dump.get("oblivious_trees", ()):
        yield from tree["splits"] or ()
    for root in dump.get("trees", ()):
        yield from (node["split"] for node in list_nodes(root) if "split" in node)


def list_nodes(root: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the nodes of the non-symmetric tree at `root` in breadth-first order."""
    nodes = [root]
    for node in nodes:
        if "split" in node:
            nodes += [node["left"], node["right"]]
    return nodes


def build_stump_model(dump: ModelDump, splits: list[dict[str, Any]]) -> Any:
    """Return a model with one stump for each of `splits`, so that a row's leaf indices show which are true."""
    trees = [{"splits": [split], "leaf_values": [0, 1], "leaf_weights": [1, 1]} for split in splits]
    shared_sections = {key: dump[key] for key in ("features_info", "ctr_data") if key in dump}
    return build_model(shared_sections | {"oblivious_trees": trees, "model_info": {}, "scale_and_bias": [1, [0]]})


def read_trees(dump: ModelDump) -> list[Tree]:
    """Return the trees in `dump`, with `split_index` in place of the column. Only leaves have a cover and value."""
    if "oblivious_trees" in dump:
        return [_read_oblivious_tree(tree) for tree in dump["oblivious_trees"]]
    return [_read_non_symmetric_tree(root) for root in dump["trees"]]


def _read_oblivious_tree(tree: dict[str, Any]) -> Tree:
    """Read a tree with one split per depth. The last split sets a leaf index's highest bit, so it is the root."""
    split_index_by_depth = np.array([split["split_index"] for split in reversed(tree["splits"] or ())], int)
    leaf_count = 2 ** len(split_index_by_depth)
    internal_mask = np.arange(2 * leaf_count - 1) < leaf_count - 1
    values = np.reshape(tree["leaf_values"], (leaf_count, -1))
    split_indices = np.repeat(split_index_by_depth, 2 ** np.arange(len(split_index_by_depth)))
    return _build_breadth_first_tree(internal_mask, split_indices, tree["leaf_weights"], values)


def _read_non_symmetric_tree(root: dict[str, Any]) -> Tree:
    nodes = list_nodes(root)
    internal_mask = np.array(["split" in node for node in nodes])
    split_indices = np.array([node["split"]["split_index"] for node in nodes if "split" in node], int)
    leaves = [node for node in nodes if "split" not in node]
    values = np.reshape([leaf["value"] for leaf in leaves], (len(leaves), -1))
    return _build_breadth_first_tree(internal_mask, split_indices, [leaf["weight"] for leaf in leaves], values)


def _build_breadth_first_tree(
    internal_mask: np.ndarray, split_indices: np.ndarray, leaf_weights: list[float], leaf_values: np.ndarray
) -> Tree:
    """Build a tree from nodes in breadth-first order. The i-th internal node has the children 2i + 1 and 2i + 2.

    `internal_mask` has one entry per node, `split_indices` one per internal node, and the others one per leaf.
    """
    right = 2 * np.cumsum(internal_mask)
    tree = Tree(
        left=np.where(internal_mask, right - 1, -1),
        right=np.where(internal_mask, right, -1),
        column=np.zeros(len(internal_mask), int),
        threshold=np.zeros(len(internal_mask)),
        cover=np.zeros(len(internal_mask)),
        value=np.zeros((len(internal_mask), leaf_values.shape[1])),
    )
    tree.column[internal_mask] = split_indices
    tree.cover[~internal_mask] = leaf_weights
    tree.value[~internal_mask] = leaf_values
    return tree
