"""The view's state, held in the URL's query string. www/url_state.js synchronizes it with the browser's history."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar, overload
from urllib.parse import parse_qsl, urlencode

from shiny import Session, reactive
from shiny.types import SilentException

from explainers.core.errors import InputError
from limewood.app.kit.url_keys import UrlKey

T = TypeVar("T")
# An effect that changes the view runs at this priority, so that no output sends a stale value first.
BEFORE_OUTPUTS_PRIORITY = 3


class UrlState:
    """The query parameters of one `session`, with a reactive value for each.

    `defaults` maps every key to its default text, in the order in which the URL lists them. `migrate` converts the
    parameters of an opened URL to the current format.
    """

    def __init__(
        self, session: Session, defaults: Mapping[UrlKey, str], migrate: Callable[[dict[str, str]], dict[str, str]]
    ) -> None:
        self._migrate = migrate
        self._session = session
        self._defaults = defaults
        # Shiny takes 2 ms to infer the name of a reactive value that has none.
        self._values: dict[str, reactive.Value[str]] = {
            key: reactive.value(text, name=key) for key, text in defaults.items()
        }
        self._resolvers: dict[str, Callable[[], object]] = {}
        self._should_push_history = False
        self._restore_count = 0  # The browser ignores a query that predates its latest Back or Forward.
        with reactive.isolate():
            self._restore(session.clientdata.url_search() if ".clientdata_url_search" in session.input else "")
        reactive.effect(priority=-1)(self._send_query)

        @reactive.effect(priority=BEFORE_OUTPUTS_PRIORITY)
        @reactive.event(session.input.url_restored)
        def _on_history_navigation() -> None:
            self._restore_count += 1
            self._restore(session.input.url_restored())

        @reactive.effect(priority=BEFORE_OUTPUTS_PRIORITY)
        @reactive.event(session.input.url_link)
        def _on_link_click() -> None:
            self.go(session.input.url_link())

    @overload
    def __getitem__(self, key: UrlKey[T]) -> T: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: str) -> str: ...
    def __getitem__(self, key: str) -> object:
        """Return the parsed value of a `UrlKey`, or the text of a key that is given by name. The read is reactive."""
        text = self.get_text(key)
        return key.parse(text) if isinstance(key, UrlKey) else text

    def get_text(self, key: str) -> str:
        """Return the unparsed text of `key`. The read is reactive."""
        return self._values[key]()

    def get_dependent_keys(self, key: str) -> list[UrlKey]:
        """Return the keys that a change of `key` resets."""
        return [dependent for dependent in self._defaults if key in dependent.reset_by]

    def go(self, changes: Mapping[str, object], push_history: bool = True) -> None:
        """Change the view: set the keys in `changes`, and reset those that depend on a changed one.

        Parameters
        ----------
        changes : mapping
            The new values by key, which are converted with `str`. Unknown keys are ignored.
        push_history : bool
            Whether to add an entry to the browser's history, so that Back undoes the change.
        """
        texts = {key: str(value) for key, value in changes.items() if key in self._values}
        with reactive.isolate():
            changed_keys = {key for key, text in texts.items() if text != self._resolve_text(key)}
        if changed_keys:
            self._should_push_history |= push_history
            resets = {str(key): text for key, text in self._defaults.items() if key.reset_by & changed_keys}
            # Unchanged keys are set too, because the value that an empty key resolves to may depend on the changes.
            self._set_values(resets | texts)

    def set_resolver(self, key: str, resolve: Callable[[], object]) -> None:
        """Write the result of `resolve` to the URL while `key` is empty, so that a bookmark survives a new default."""
        self._resolvers[key] = resolve

    def _resolve_text(self, key: str) -> str:
        """Return the text of `key` or, if that is empty, its resolver's result where one is available."""
        text = self.get_text(key)
        if not text and key in self._resolvers:
            with suppress(SilentException, InputError):
                value = self._resolvers[key]()
                return "" if value is None else str(value)
        return text

    def _set_values(self, texts: Mapping[str, str]) -> None:
        with reactive.isolate():
            for key, text in texts.items():
                if text != self.get_text(key):
                    self._values[key].set(text)

    def _restore(self, query: str) -> None:
        """Set every key from the query string `query`, or to its default if `query` omits it."""
        self._query = query.removeprefix("?")
        query_values = self._migrate(dict(parse_qsl(self._query, keep_blank_values=True)))
        self._set_values({key: query_values.get(key, default) for key, default in self._defaults.items()})

    async def _send_query(self) -> None:
        """Send the query string to the browser if it has changed.

        A key at its default is omitted if it is empty, or if it is named "page.key" and another page is selected.
        """
        current_page = self.get_text("page")
        texts: dict[str, str] = {}
        for key, default in self._defaults.items():
            text = self._resolve_text(key)
            page, dot, _ = key.partition(".")
            if text != default or (text and (not dot or page == current_page)):
                texts[key] = text
        query = urlencode(texts)
        should_push_history, self._should_push_history = self._should_push_history, False
        if query != self._query:
            self._query = query
            message = {"query": query, "shouldPushHistory": should_push_history, "restoreCount": self._restore_count}
            await self._session.send_custom_message("url_state", message)
