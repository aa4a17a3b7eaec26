"""A loopback HTTP server that replaces the host of the published files."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from explainers.bullets import hamby
from explainers.bullets.scans import examples


@contextmanager
def run_http_server(handler):
    """Serve `handler` on a free loopback port, and yield its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def map_published_files(data_directory):
    """Return the local path of each published file below the test data directory `data_directory`, by URL path."""
    files = {file.url_path: data_directory / "hamby" / name for name, file in hamby.FILES.items()}
    return files | {
        file.url_path: data_directory / "scans" / name for name, file in examples.list_published_files().items()
    }


@contextmanager
def run_mirror_server(files, failures=None):
    """Serve `files`, and yield the server's URL and the list of requested paths.

    `failures` maps a file name to "missing", "truncated" or "corrupt".
    """
    requested_paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            path = files[unquote(self.path).removeprefix("/")]
            failure = (failures or {}).get(path.name)
            data = path.read_bytes()
            self.send_response(404 if failure == "missing" else 200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write({"truncated": data[:999], "corrupt": data[::-1]}.get(failure, data))

        def log_message(self, *_):
            pass

    with run_http_server(Handler) as url:
        yield url, requested_paths
