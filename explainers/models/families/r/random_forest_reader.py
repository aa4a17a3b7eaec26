"""Read a randomForest, ranger or caret model from .rds or .rda bytes, converting only the fields that are used."""

from dataclasses import dataclass, replace

import numpy as np

from explainers.core.errors import InputError, format_list, summarize_error
from explainers.models.families.r.base import RForestRecord
from explainers.models.families.r.contrasts import compute_polynomial_contrasts
from explainers.models.families.r.formula import read_response_transform
from explainers.models.families.r.ranger_reader import read_ranger
from explainers.models.families.r.rds_parser import RObject, iterate_pairlist, parse_r_data

SUPPORTED_MODELS_MESSAGE = "Limewood reads only randomForest and ranger models"

MAX_ORDERED_LEVEL_COUNT = 95  # R's limit for polynomial contrasts.


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomForestRecord(RForestRecord):
    """A randomForest object. Node arrays have shape (tree_count, max_node_count); indices and classes start at 1.

    Only a formula fit `has_types`. It drops the levels of an ordered factor, whose entry in `levels` is then empty.
    """

    prediction: np.ndarray
    level_counts: np.ndarray  # By column; 1 where R splits by threshold.
    outcome: np.ndarray | None  # The training labels.
    cutoffs: tuple[float, ...]  # By class; the highest ratio of votes to cutoff wins.

    def get_thresholds(self, column_index: int) -> np.ndarray:
        is_used = np.arange(self.left.shape[1]) < self.node_counts[:, None]
        return np.unique(self.split[is_used & (self.left > 0) & (self.column == column_index + 1)])

    def is_valid(self) -> bool:
        node_arrays = (self.left, self.right, self.column, self.split, self.prediction)
        bag_shape = None if self.in_bag is None else (self.in_bag.shape[1], max(len(self.classes), 1))
        return super().is_valid() and bool(
            (self.out_of_bag is None or self.out_of_bag.shape == bag_shape)
            and len({array.shape for array in node_arrays}) == 1
            and 0 < self.node_counts.min() <= self.node_counts.max() <= self.left.shape[1]
            and all((np.abs(array) < 2**31).all() for array in (self.left, self.right, self.column, self.level_counts))
            and len(self.level_counts) == len(self.columns)
            and len(self.cutoffs) == len(self.classes)
            and all(0 < cutoff <= 1 for cutoff in self.cutoffs)
        )

    def are_same_predictions(self, computed: np.ndarray, stored: np.ndarray) -> bool:
        total = stored.sum(axis=1, keepdims=True) if self.classes else 1  # With norm.votes = FALSE, R stores counts.
        return super().are_same_predictions(computed, stored / total)


def read_r_model(data: bytes, file_name: str) -> RForestRecord:
    """Return the only supported model in the decompressed file `data`. `file_name` is used in error messages."""
    try:
        root = parse_r_data(data)
        objects = [node for _, node in iterate_pairlist(root.parsed)] if data.startswith(b"RD") else [root]
        models = [node for node in objects if {"randomForest", "ranger", "train"} & set(node.read_strings("class"))]
        if len(models) > 1:
            raise InputError(f"{file_name} holds {len(models)} models. Save the one to explain with saveRDS().")
        if not models:
            class_names = format_list(repr((node.read_strings("class") or ["plain value"])[0]) for node in objects)
            raise InputError(f"{file_name} holds an R object of class {class_names}. {SUPPORTED_MODELS_MESSAGE}.")
        read_record = _read_caret if "train" in models[0].read_strings("class") else _read_forest
        model = read_record(models[0], file_name)
        if not model.is_valid():
            raise InputError(f"{file_name} is damaged: its fields are inconsistent. Save the model again.")
        if model.classes:
            return model
        return replace(model, response_transform=read_response_transform(models[0].read_fields()))
    except InputError:
        raise
    except Exception as error:  # The parser raises many exception types on a corrupt file.
        raise InputError(f"{file_name} is not an R data file that can be read ({summarize_error(error)}).") from error


def _read_forest(model: RObject, file_name: str) -> RForestRecord:
    """Read `model` as a ranger or a randomForest object, according to its R class."""
    read_record = read_ranger if "ranger" in model.read_strings("class") else _read_random_forest
    return read_record(model, file_name)


def _read_random_forest(model: RObject, file_name: str) -> RandomForestRecord:
    fields = model.read_fields()
    if "forest" not in fields:
        raise InputError(f"{file_name} holds no trees. Fit it with a response and keep.forest = TRUE.")
    if "coefs" in fields:
        raise InputError(f"{file_name} was fitted with corr.bias = TRUE, so its trees do not give its predictions.")
    forest = fields["forest"].read_fields()
    classes = tuple(fields["classes"].read_strings()) if "classes" in fields else ()
    tree_count = int(forest["ntree"].read_numbers()[0])
    node_counts = forest["ndbigtree"].read_numbers().astype(int).ravel()[:tree_count]

    def reshape_by_tree(node: RObject) -> np.ndarray:
        return node.read_numbers().reshape(len(node_counts), -1)

    if classes:
        left, right = np.split(reshape_by_tree(forest["treemap"]), 2, axis=1)
    else:
        left = reshape_by_tree(forest["leftDaughter"])
        right = reshape_by_tree(forest["rightDaughter"])
    is_leaf = reshape_by_tree(forest["nodestatus"]) == -1
    dimnames = fields["importance"].get_attribute("dimnames")
    columns = forest["ncat"].read_strings("names")
    if not columns and dimnames:
        columns = RObject(dimnames.parsed.value[0]).read_strings()
    types = _read_column_types(fields)
    levels = {column: names for column, names in _read_stored_levels(forest).items() if names}
    levels |= {column: [] for column in columns if types.get(column) == "ordered" and column not in levels}
    outcome = fields["y"].read_numbers() if "y" in fields else None
    in_bag = out_of_bag = None
    if "inbag" in fields and outcome is not None:
        in_bag = reshape_by_tree(fields["inbag"])
        out_of_bag = fields["votes" if classes else "predicted"].read_numbers().reshape(-1, len(outcome)).T
    return RandomForestRecord(
        columns=columns,
        classes=classes,
        node_counts=node_counts,
        left=np.where(is_leaf, 0, left),
        right=np.where(is_leaf, 0, right),
        column=reshape_by_tree(forest["bestvar"]),
        split=reshape_by_tree(forest["xbestsplit"]),
        prediction=reshape_by_tree(forest["nodepred"]),
        level_counts=forest["ncat"].read_numbers(),
        levels=levels,
        in_bag=in_bag,
        outcome=outcome,
        out_of_bag=out_of_bag,
        importance=fields["importance"].read_numbers()[-len(columns) :],
        cutoffs=tuple(forest["cutoff"].read_numbers().ravel().tolist()) if classes else (),
        has_types=bool(types),
        character_columns=frozenset(column for column in columns if types.get(column) == "character"),
    )


def _read_column_types(fields: dict[str, RObject]) -> dict[str, str]:
    """Return R's class of each column, which only a formula fit records."""
    types = fields["terms"].get_attribute("dataClasses") if "terms" in fields else None
    return dict(zip(types.read_strings("names"), types.read_strings())) if types else {}


def _read_stored_levels(fields: dict[str, RObject]) -> dict[str, list[str]]:
    """Return the levels by column name in the field `xlevels`; an empty list for a column without any."""
    stored = fields["xlevels"].read_fields() if "xlevels" in fields else {}
    return {column: node.read_strings() for column, node in stored.items()}


def _list_dummy_codings(levels: list[str]) -> list[tuple[str, np.ndarray]]:
    """Return the name suffix and the value by level of every dummy column that R can derive from a factor."""
    level_count = len(levels)
    polynomial = compute_polynomial_contrasts(level_count) if level_count <= MAX_ORDERED_LEVEL_COUNT else ()
    suffixes = [".L", ".Q", ".C", *(f"^{power}" for power in range(4, level_count))]
    return [*zip(levels, np.eye(level_count)), *zip(suffixes, polynomial)]


def _read_caret(train: RObject, file_name: str) -> RForestRecord:
    """Read the final model of a caret `train` object, and map any dummy columns back to their factors."""
    fields = train.read_fields()
    r_classes = fields["finalModel"].read_strings("class")
    if not {"randomForest", "ranger"} & set(r_classes):
        raise InputError(f"{file_name} holds a caret model of class {r_classes[0]!r}. {SUPPORTED_MODELS_MESSAGE}.")
    for step in ("preProcess", "recipe"):
        if step in fields:
            raise InputError(
                f"{file_name} was trained with a caret {step}, which Limewood cannot repeat. Train it without."
            )
    levels = _read_stored_levels(fields)
    dummy_names = set(fields["finalModel"].read_fields()["xNames"].read_strings())
    dummies: dict[str, tuple[str, np.ndarray]] = {}
    for factor, names in levels.items():
        for suffix, values in _list_dummy_codings(names):
            if factor + suffix in dummy_names:
                dummies[factor + suffix] = (factor, values)
    for column, column_type in _read_column_types(fields).items():
        if column_type == "logical" and f"{column}TRUE" in dummy_names:
            levels[column] = ["FALSE", "TRUE"]
            dummies[f"{column}TRUE"] = (column, np.array([0.0, 1.0]))
    used_factors = {factor for factor, _ in dummies.values()}
    used_levels = {factor: names for factor, names in levels.items() if factor in used_factors}
    model = _read_forest(fields["finalModel"], file_name)
    has_types = model.has_types or "terms" in fields  # A formula leaves only numeric columns.
    return replace(model, levels=model.levels | used_levels, dummies=dummies, has_types=has_types)
