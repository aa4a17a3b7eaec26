"""Limewood's dashboard, figures and reports, and every public name of `explainers`.

After this package is imported, a notebook displays a result as its default figure. Names are imported lazily, to start
quickly.
"""

from typing import TYPE_CHECKING, Any

import lazy_loader

import explainers
from explainers.core.notebook_display import NotebookDisplayMixin

if TYPE_CHECKING:
    from explainers import *  # noqa: F403
    from limewood import figures as figures
    from limewood.app.server.runner import show as show
    from limewood.figures import plot as plot
    from limewood.reports.bullet import bullet_report as bullet_report
    from limewood.reports.case import case_report as case_report
    from limewood.reports.images import save_image as save_image
    from limewood.reports.model import model_report as model_report

__version__ = "0.3.0"

_load_name, _, _LOCAL_NAMES = lazy_loader.attach(
    __name__,
    submodules=["figures"],
    submod_attrs={
        "figures": ["plot"],
        "reports.bullet": ["bullet_report"],
        "reports.case": ["case_report"],
        "reports.model": ["model_report"],
        "reports.images": ["save_image"],
        "app.server.runner": ["show"],
    },
)
__all__ = sorted([*_LOCAL_NAMES, *explainers.__all__])  # type: ignore[attr-defined]


def __getattr__(name: str) -> Any:
    if name in dir(explainers):
        return getattr(explainers, name)
    value = _load_name(name)
    from explainers.core.arguments import export_value  # Deferred: it imports NumPy, which `--help` does not need.

    globals()[name] = export_value(value, __name__)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


NotebookDisplayMixin.plot_function = lambda result: _load_name("plot")(result)
