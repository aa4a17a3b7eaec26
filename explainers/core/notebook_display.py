"""Display results in a notebook, without a dependency of `explainers` on the plotting code."""

from collections.abc import Callable
from typing import Any, ClassVar


class NotebookDisplayMixin:
    """Displays a result as its default figure. Importing `limewood` sets `plot_function`."""

    plot_function: ClassVar[Callable[[Any], Any] | None] = None

    def _repr_html_(self) -> str | None:
        plot = NotebookDisplayMixin.plot_function
        return None if plot is None else plot(self).to_html(full_html=False)

    def _ipython_display_(self) -> None:
        if plot := NotebookDisplayMixin.plot_function:
            plot(self)._ipython_display_()
        else:
            print(repr(self))
