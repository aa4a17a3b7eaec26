"""One browser tab for consecutive tests. A new tab needs 8 s of CPU to open the dashboard, and a used one under 3 s."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

# A test that calls one of these methods leaves state behind, so the next test gets a new tab.
IRREVERSIBLE_METHODS = ("add_init_script", "emulate_media", "route", "route_web_socket")


class SharedPage:
    def __init__(self, browser, context_options):
        self._browser = browser
        self._context_options = context_options
        self._page = None

    @contextmanager
    def borrow_page(self):
        """Yield a blank page with no listeners, cookies, storage or history. Only its caches are warm."""
        page = self._page or self._browser.new_context(**self._context_options).new_page()
        self._page = None
        visited_urls = set()
        with ExitStack() as stack:
            spies = {
                name: stack.enter_context(patch.object(page, name, wraps=getattr(page, name)))
                for name in ("on", *IRREVERSIBLE_METHODS)
            }
            page.on("framenavigated", lambda frame: visited_urls.add(frame.url))
            yield page
        if page.context.pages != [page] or any(spies[name].called for name in IRREVERSIBLE_METHODS):
            page.context.close()
            return
        for call in spies["on"].call_args_list:
            page.remove_listener(*call.args)
        self._reset_page(page, visited_urls)
        self._page = page

    def _reset_page(self, page, visited_urls):
        page.goto("about:blank")
        page.set_viewport_size(self._context_options["viewport"])
        page.mouse.move(0, 0)
        page.context.clear_cookies()
        devtools = page.context.new_cdp_session(page)
        devtools.send("Page.resetNavigationHistory")
        for host in {urlsplit(url).netloc for url in visited_urls if url.startswith("http:")}:
            devtools.send("Storage.clearDataForOrigin", {"origin": f"http://{host}", "storageTypes": "local_storage"})
        devtools.detach()
