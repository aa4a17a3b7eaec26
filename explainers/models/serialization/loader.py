"""Load a model file. Formats that can execute code are read only if the caller declares the file trusted."""

import io
import re
from pathlib import Path
from typing import Any

from explainers.core.errors import InputError, summarize_error
from explainers.core.messages import Option
from explainers.io.formats.compression import ZIP_MAGIC, read_decompressed
from explainers.models.family import FAMILIES
from explainers.models.serialization.skops_loader import load_skops

PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
TRUST_PICKLE_HINT = Option(
    python=" or, if you trust the file, pass `trust_pickle=True`.",
    cli=" or, if you trust the file, add --trust-pickle.",
    dashboard=", and upload that file. The dashboard never opens a pickle.",
)
SAVE_XGBOOST_HINT = 'save it with save_model("model.json")'
# The error message for each format that is commonly mistaken for a loadable model, by a pattern of its first bytes.
UNSUPPORTED_FORMATS = {
    rb"(binf)?.{136}.\0{7}[\w:-]+.\0{7}(gbtree|gblinear|dart)": (
        "is in XGBoost's old binary format, which XGBoost 3.1 removed. "
        f"Load it in XGBoost 3.0 or older and {SAVE_XGBOOST_HINT}."
    ),
    rb'booster\[0\]:|\s*\[\s*\{\s*"nodeid"': (
        "was written by XGBoost's dump_model, which omits the objective and the base score. "
        f"Instead, {SAVE_XGBOOST_HINT}."
    ),
    rb'\s*\{\s*"name"\s*:\s*"tree"': (
        'was written by LightGBM\'s dump_model, which LightGBM cannot load. Save it with save_model("model.txt").'
    ),
}


def list_model_suffixes() -> list[str]:
    """Return the suffixes of the model files that can be loaded without `trust_pickle`."""
    return [".skops", *dict.fromkeys(suffix for family in FAMILIES for suffix in family.suffixes)]


def load_model(path: str | Path, trust_pickle: bool = False) -> Any:
    """Load a fitted model from a file, to pass to `Study`.

    Parameters
    ----------
    path : str or pathlib.Path
        A skops file, R data (.rds, .rda), or a file from the `save_model` method of XGBoost, LightGBM or CatBoost. It
        may be compressed. Except for pickles, the format is detected from the contents alone.
    trust_pickle : bool, default False
        Whether to load pickle and joblib files, which can execute arbitrary code.

    Returns
    -------
    object
        The model as its library represents it. An R model is returned in a form that only `Study` can use.

    Raises
    ------
    InputError
        If the file is unreadable, damaged, in an unsupported format or an untrusted pickle, or if its library is not
        installed.

    Examples
    --------
    >>> import skops.io
    >>> from sklearn.linear_model import LinearRegression
    >>> import explainers as ex
    >>> skops.io.dump(LinearRegression().fit([[0], [1]], [1, 3]), "model.skops")
    >>> round(float(ex.load_model("model.skops").predict([[2]])[0]), 6)
    5.0
    """
    path = Path(path)
    data = read_decompressed(path)
    for signature, reason in UNSUPPORTED_FORMATS.items():
        if re.match(signature, data, re.DOTALL):
            raise InputError(f"{path.name} {reason}")
    try:
        if data.startswith(b"\x80") or path.suffix.lower() in PICKLE_SUFFIXES:
            return _load_pickle(data, path.name, trust_pickle)
        if data.startswith(ZIP_MAGIC):
            return load_skops(data, path.name)
        for family in FAMILIES:
            model = family.load(data, path.name)
            if model is not None:
                return model
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(f"{path.name} needs the package {error.name}. Install it: pip install {error.name}") from None
    except Exception as error:  # Each library raises its own exception types for a damaged file.
        raise InputError(f"{path.name} could not be loaded: {summarize_error(error)}") from error
    if data.lstrip().startswith((b"{", b"[")):
        raise InputError(
            f"{path.name} looks like JSON, but is not a model file: it has neither XGBoost's key 'learner' nor "
            "CatBoost's key 'features_info'. Give a file that the library's save_model wrote."
        )
    raise InputError(
        f"{path.name} is not a model file: give skops, R data, or XGBoost's, LightGBM's or CatBoost's own format."
    )


def _load_pickle(data: bytes, name: str, is_trusted: bool) -> Any:
    if not is_trusted:
        raise InputError(
            f"{name} is a pickle, which can run any code when opened. Save the model with skops" + TRUST_PICKLE_HINT
        )
    import joblib

    return joblib.load(io.BytesIO(data))
