"""Detect skops files from another version of scikit-learn, whose estimators the installed one may be unable to run."""

import inspect
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from explainers.core.errors import InputError, summarize_error
from explainers.models.sklearn_compat import COMPILED_LOSS_MODULE, OLD_COMPILED_LOSS_MODULE, is_estimator

VERSION_ATTRIBUTE = "_limewood_sklearn_version"
VERSION_ENTRY = re.compile(rb'"_sklearn_version":\s*\{[^{}]*?"content":\s*"\\"(\d+\.\d+[\w.]*)')
MAX_SCHEMA_BYTES = 64 << 20
# The estimators of these versions were compared by their parameters and scores. `_find_reinterpreted_setting` and
# `has_changed_calibration_input` cover the differences that raise no error.
AUDITED_VERSIONS = {(1, minor) for minor in range(2, 11)}
FIRST_VERSION_WITH_UNSCALED_PLS_INPUT = (1, 5)
FIRST_VERSION_WITH_SOFTMAX_CHOLESKY = (1, 6)
FIRST_VERSION_CALIBRATING_PROBABILITIES = (1, 10)


def parse_minor_version(text: str) -> tuple[int, ...]:
    """Return (major, minor) of a version such as "1.8.2"."""
    return tuple(int(number) for number in re.findall(r"\d+", text)[:2])


def find_version_mismatch(data: bytes) -> str | None:
    """Return the scikit-learn version in the skops file `data`, if its minor version is not the installed one."""
    import sklearn

    with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open("schema.json") as schema:
        match = VERSION_ENTRY.search(schema.read(MAX_SCHEMA_BYTES))
    if match is None or parse_minor_version(match[1].decode()) == parse_minor_version(sklearn.__version__):
        return None
    return match[1].decode()


def qualify_loss_module(data: bytes) -> bytes:
    """Return the skops file `data` with `OLD_COMPILED_LOSS_MODULE` replaced by a name that every version can import."""
    old, new = (f'"__module__": "{module}"'.encode() for module in (OLD_COMPILED_LOSS_MODULE, COMPILED_LOSS_MODULE))
    output = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(output, "w") as copy:
        for member in archive.namelist():
            contents = archive.read(member)
            copy.writestr(member, contents.replace(old, new) if member == "schema.json" else contents)
    return output.getvalue()


def list_ignored_settings(estimator: Any, saved_version: str) -> list[str]:
    """Describe each setting that `estimator` stores, that may affect its scores and that the installed version ignores.

    A removed parameter cannot be distinguished from an attribute that the user attached. Both are therefore reported
    if `saved_version` or the installed version is outside `AUDITED_VERSIONS`. The result is empty for any object other
    than a scikit-learn estimator.
    """
    import sklearn

    model_class = type(estimator)
    if not model_class.__module__.startswith("sklearn.") or not is_estimator(estimator):
        return []
    state, minor_version = vars(estimator), parse_minor_version(saved_version)
    setting = _find_reinterpreted_setting(model_class.__name__, state, minor_version)
    names = [setting] if setting else []
    if not names and not {minor_version, parse_minor_version(sklearn.__version__)} <= AUDITED_VERSIONS:
        new_estimator = model_class(**{name: state.get(name) for name in inspect.signature(model_class).parameters})
        unknown_names = sorted(state.keys() - vars(new_estimator).keys())
        names = [name for name in unknown_names if name == name.strip("_") and not _is_unset(state[name])]
    return [f"{model_class.__name__}'s {name}={state[name]!r}" for name in names]


def _find_reinterpreted_setting(class_name: str, state: dict[str, Any], minor_version: tuple[int, ...]) -> str | None:
    """Return the parameter in `state` by which `minor_version` scored an estimator differently from current versions.

    The result is None for an unfitted estimator, such as the template in a search, because it never scores.
    """
    if class_name == "AdaBoostClassifier" and "classes_" in state:
        return "algorithm" if state.get("algorithm") == "SAMME.R" else None
    if class_name in ("PLSRegression", "PLSCanonical", "CCA") and "x_weights_" in state:
        return "scale" if state["scale"] and minor_version < FIRST_VERSION_WITH_UNSCALED_PLS_INPUT else None
    if class_name.startswith("LogisticRegression") and "classes_" in state:
        # Logistic regression is now always one-vs-rest for two classes, and otherwise softmax.
        mode, solver, is_multiclass = state.get("multi_class"), state["solver"], len(state["classes_"]) > 2
        if is_multiclass and mode in ("auto", "deprecated"):
            is_old_cholesky = solver == "newton-cholesky" and minor_version < FIRST_VERSION_WITH_SOFTMAX_CHOLESKY
            return "multi_class" if is_old_cholesky or solver == "liblinear" else None
        return "multi_class" if mode == ("ovr" if is_multiclass else "multinomial") else None
    return None


def has_changed_calibration_input(estimator: Any, saved_version: str) -> bool:
    """Return whether `estimator` has calibrators that the installed version gives other input than `saved_version`.

    Version 1.10 prefers `predict_proba` to `decision_function`, and passes logits unless the method is isotonic.
    """
    import sklearn

    if type(estimator).__name__ != "CalibratedClassifierCV":
        return False
    older, newer = sorted(map(parse_minor_version, (saved_version, sklearn.__version__)))
    return older < FIRST_VERSION_CALIBRATING_PROBABILITIES <= newer and any(
        hasattr(fold.estimator, "predict_proba")
        and (fold.method != "isotonic" or hasattr(fold.estimator, "decision_function"))
        for fold in getattr(estimator, "calibrated_classifiers_", ())
    )


def _is_unset(value: Any) -> bool:
    """Return whether a parameter's `value` is None or scikit-learn's placeholder "deprecated"."""
    return value is None or (isinstance(value, str) and value == "deprecated")


def describe_version_mismatch(model: Any) -> tuple[str, ...]:
    """Return a note if `model` was loaded from a file of another scikit-learn version, and otherwise none."""
    if not isinstance(saved_version := getattr(model, VERSION_ATTRIBUTE, None), str):
        return ()
    return (
        f"The model was saved with scikit-learn {saved_version} and is run with {version('scikit-learn')}, which does "
        "not guarantee the same scores. Compare a few with those of the original.",
    )


def make_version_error(subject: str, saved_version: str, problem: str) -> InputError:
    """Return the error for `subject`, which was saved with `saved_version` and fails because of `problem`."""
    import sklearn

    return InputError(
        f"{subject} was saved with scikit-learn {saved_version}, and the installed version, {sklearn.__version__}, "
        f"cannot use it ({problem.rstrip('. ')}). Fit and save the model again with scikit-learn {sklearn.__version__}."
    )


@contextmanager
def report_version_mismatch(model: Any) -> Iterator[None]:
    """Name the version as the cause of an `AttributeError` in a `model` from another version's file."""
    try:
        yield
    except (AttributeError, InputError) as error:
        saved_version = getattr(model, VERSION_ATTRIBUTE, None)
        cause: BaseException | None = error
        while isinstance(cause, InputError):
            cause = cause.__cause__
        if not isinstance(saved_version, str) or not isinstance(cause, AttributeError):
            raise
        raise make_version_error("The model", saved_version, summarize_error(cause)) from error
