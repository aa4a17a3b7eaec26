"""Limewood's computation. The public names are listed in `__init__.pyi` and imported lazily, to start quickly."""

from typing import Any

import lazy_loader

_load_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    value = _load_name(name)
    from explainers.core.arguments import export_value  # Deferred: it imports NumPy, which `--help` does not need.

    globals()[name] = export_value(value, __name__)
    return globals()[name]
