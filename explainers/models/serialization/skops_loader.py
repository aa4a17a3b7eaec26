"""Load skops files: allow only known types, and validate the arrays that native code reads without bounds checks."""

import io
import re
import zipfile
from collections.abc import Iterator
from importlib.metadata import version
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import numpy as np

from explainers.core.errors import InputError, format_list, summarize_error
from explainers.models import sklearn_compat
from explainers.models.families.boosters.base import Booster
from explainers.models.family import resolve_family
from explainers.models.serialization.sklearn_versions import (
    VERSION_ATTRIBUTE,
    find_version_mismatch,
    has_changed_calibration_input,
    list_ignored_settings,
    make_version_error,
    parse_minor_version,
    qualify_loss_module,
)
from explainers.models.serialization.subprocess_loader import run_in_subprocess

# The types allowed in addition to skops's defaults: containers of numbers, and functions that only compute on arrays.
SAFE_TYPE_PATTERN = re.compile(
    r"""
    collections\.OrderedDict | functools\.partial | numpy\.(dtype|mean|bool_|ma\.core\.MaskedArray)
    | numpy\.core\._multiarray_umath\.(exp|expm1|log|log1p|sqrt|square)
    | builtins\.object | numpy\.(generic|number|(signed|unsigned)?integer|inexact|(complex)?floating)
    | pandas\.(core\.dtypes\.dtypes\.)?CategoricalDtype
    | scipy\.interpolate\._bsplines\._?BSpline | scipy\.[\w.]*array_api_compat\.numpy\._aliases\.asarray
    | scipy\.stats\._(continuous|discrete)_distns\.\w+_gen | scipy\.stats\._distn_infrastructure\.rv_\w+_frozen
    | imblearn\.pipeline\.Pipeline
    | imblearn\.(over|under)_sampling\.[\w.]+\.(Random(Over|Under)Sampler|ADASYN|SMOTE(N|NC)?|BorderlineSMOTE)
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))
    |"""
    + sklearn_compat.SAFE_TYPES,
    re.VERBOSE,
)
BOOSTER_PACKAGES = ("xgboost", "lightgbm")
OLD_XGBOOST_SIGNATURES = (b"CONFIG-offset:", b'{"Config":')  # Newer versions serialize a booster as UBJSON.
FIRST_VERSION_WITH_LEAF_FRACTIONS = (1, 4)  # Older classification trees store class counts.


def load_skops(data: bytes, name: str) -> Any:
    """Return the model in `data`, the contents of the skops file `name`.

    Raises `InputError` if it holds an unknown type, is damaged, or comes from an incompatible version of scikit-learn.
    """
    import skops.io

    type_names = skops.io.get_untrusted_types(data=data)
    if any(type_name.startswith(f"{sklearn_compat.OLD_COMPILED_LOSS_MODULE}.") for type_name in type_names):
        data = qualify_loss_module(data)
        type_names = skops.io.get_untrusted_types(data=data)
    saved_version = find_version_mismatch(data)
    if "xgboost.core.Booster" in type_names:
        _validate_xgboost_format(data, name)
    _validate_types(type_names, name, saved_version)
    try:
        model = _load_and_validate(data, name, type_names)
    except Exception as error:  # Estimators raise many exception types on the state of another version.
        if saved_version is None or getattr(error, "name", None) in BOOSTER_PACKAGES:
            raise
        raise make_version_error(name, saved_version, summarize_error(error.__cause__ or error)) from error
    if saved_version is not None:
        _validate_compatibility(model, name, saved_version)
        setattr(model, VERSION_ATTRIBUTE, saved_version)
    return model


def _validate_xgboost_format(data: bytes, name: str) -> None:
    """Raise `InputError` if the skops file `data` holds a booster in a serialization that XGBoost has removed."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        headers = [archive.open(member).read(16) for member in archive.namelist() if member.endswith(".bin")]
    if any(header.startswith(OLD_XGBOOST_SIGNATURES) for header in headers):
        raise InputError(
            f"{name} holds a booster in an old internal format of XGBoost, which current versions cannot read. "
            'Load it with the XGBoost version that saved it, and save it with save_model("model.json").'
        )


def _validate_compatibility(model: Any, name: str, saved_version: str) -> None:
    """Raise `InputError` if the installed scikit-learn would run `model` without error but give different scores."""
    components = [component for component, _ in _iterate_components(model)]
    has_classification_tree = any(hasattr(part, "tree_") and hasattr(part, "classes_") for part in components)
    if has_classification_tree and parse_minor_version(saved_version) < FIRST_VERSION_WITH_LEAF_FRACTIONS:
        raise make_version_error(name, saved_version, "its leaves hold counts, which would be read as fractions")
    for component in components:
        if has_changed_calibration_input(component, saved_version):
            raise make_version_error(name, saved_version, "version 1.10 changed the input of its calibrators")
        if settings := list_ignored_settings(component, saved_version):
            raise make_version_error(name, saved_version, f"it would ignore {format_list(settings)}")


def _validate_types(type_names: list[str], name: str, saved_version: str | None) -> None:
    """Raise `InputError` unless every type is allowed, and exists in the installed scikit-learn or SciPy."""
    unknown_names = [type_name for type_name in type_names if not SAFE_TYPE_PATTERN.fullmatch(type_name)]
    if saved_version and unknown_names and all(item.startswith("sklearn.") for item in unknown_names):
        raise make_version_error(name, saved_version, f"it holds {format_list(unknown_names)}")
    if unknown_names:
        raise InputError(
            f"{name} holds types that are not known to be safe: {format_list(unknown_names)}. "
            "Load it yourself and give it to limewood.show(Study(...))."
        )
    for type_name in type_names:
        if type_name.startswith("scipy."):
            try:
                resolve_name(type_name)
            except (ImportError, AttributeError):
                raise InputError(
                    f"{name} was saved with another version of SciPy: the installed one, {version('scipy')}, has no "
                    f"{type_name}. Install the version that saved it, or fit and save the model again."
                ) from None


def _load_and_validate(data: bytes, name: str, type_names: list[str]) -> Any:
    """Load `data`. If it contains a booster, whose native parser can crash, validate and copy it in a subprocess."""
    if boosters := {type_name.partition(".")[0] for type_name in type_names} & set(BOOSTER_PACKAGES):
        copy = run_in_subprocess(_make_validated_copy, [data], name, ["skops.io", *sorted(boosters)])
        return _deserialize_model(copy)
    model = _deserialize_model(data)
    try:
        _validate_components(model)
    except ValueError as error:
        raise InputError(f"{name} is damaged: {error}. Save the model again.") from error
    return model


def _deserialize_model(data: bytes) -> Any:
    """Load the skops file `data`, trusting all its types. They must have passed `_validate_types`."""
    import skops.io

    return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


def _make_validated_copy(data: bytes) -> bytes:
    """Validate the model in `data`, and return it as saved again by skops. This runs in a subprocess."""
    import skops.io

    original = _deserialize_model(data)
    _validate_components(original)
    copy = skops.io.dumps(original)
    copied_boosters = _list_boosters(_deserialize_model(copy))
    for original_booster, copied_booster in zip(_list_boosters(original), copied_boosters, strict=True):
        original_booster.validate_copy(copied_booster)
    return copy


def _list_boosters(model: Any) -> list[Booster]:
    components = [component for component, _ in _iterate_components(model)]
    families = [resolve_family(component) for component in components if type(component).__name__ == "Booster"]
    return [family for family in families if isinstance(family, Booster)]


def _validate_components(model: Any) -> None:
    """Raise `ValueError` if any object inside `model` has arrays on which native code could crash."""
    for component, column_count in _iterate_components(model):
        type_name = type(component).__name__
        if type_name == "Booster" and isinstance(family := resolve_family(component), Booster):
            family.validate_structure()
        elif type_name in ("Tree", "TreePredictor"):
            _validate_tree(component, column_count)
        elif type_name in ("BSpline", "_BSpline") and "t" in vars(component):
            _validate_spline(component)
        else:
            sklearn_compat.validate_private_arrays(component)


def _iterate_components(
    component: Any, column_count: int = 0, visited_ids: set[int] | None = None
) -> Iterator[tuple[Any, int]]:
    """Yield `component` and every object inside it, each with the input column count of its enclosing estimator."""
    visited_ids = set() if visited_ids is None else visited_ids
    # A spline of SciPy 1.18 refers to the module numpy, which must not be traversed.
    if id(component) in visited_ids or isinstance(component, ModuleType):
        return
    visited_ids.add(id(component))
    yield component, column_count
    state = component if isinstance(component, dict) else getattr(component, "__dict__", component)
    if isinstance(state, dict):
        column_count = state.get("n_features_in_", column_count)
        state = list(state.values())
    elif getattr(state, "dtype", None) == "O":
        state = np.ravel(state).tolist()
    for child in state if isinstance(state, list | tuple) else ():
        yield from _iterate_components(child, column_count, visited_ids)


def _validate_tree(tree: Any, column_count: int) -> None:
    """Validate the node and column indices of a decision tree's `Tree` or histogram boosting's `TreePredictor`."""
    if hasattr(tree, "children_left"):
        left, right, column = tree.children_left, tree.children_right, tree.feature
        internal_nodes = np.flatnonzero(left != -1)
        is_complete = tree.node_count == tree.capacity
    else:
        left, right, column = (tree.nodes[key].astype(int) for key in ("left", "right", "feature_idx"))
        internal_nodes = np.flatnonzero(tree.nodes["is_leaf"] == 0)
        set_indices = tree.nodes["bitset_idx"][tree.nodes["is_categorical"] > 0]
        is_complete = (set_indices < len(tree.raw_left_cat_bitsets)).all()
    children = np.stack([left[internal_nodes], right[internal_nodes]])
    has_valid_children = ((children > internal_nodes) & (children < len(left))).all()
    has_valid_columns = ((column[internal_nodes] >= 0) & (column[internal_nodes] < column_count)).all()
    if not (is_complete and len(left) and has_valid_children and has_valid_columns):
        raise ValueError("a tree has an out-of-bounds index")


def _validate_spline(spline: Any) -> None:
    """Raise `ValueError` unless the knots, degree and coefficients of SciPy's B-spline `spline` are consistent."""
    basis_count = len(spline.t) - spline.k - 1
    if not 0 <= spline.k < basis_count <= len(spline.c):
        raise ValueError("a spline's knots and coefficients do not match")
