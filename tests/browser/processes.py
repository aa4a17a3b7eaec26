"""Start servers in subprocesses, and configure the browser process."""

import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.helpers import LIMEWOOD_COMMAND

BROWSER_EXECUTABLES = ("chromium", "chromium-browser", "google-chrome")


def get_launch_options():
    """Return Playwright's options for the browser on PATH, or else its bundled one, without background requests."""
    path = next(filter(None, map(shutil.which, BROWSER_EXECUTABLES)), None)
    return {
        "executable_path": path,
        "args": ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"],
    }


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def serve_dashboard(*arguments, command=LIMEWOOD_COMMAND, port=0, **options):
    """Return a context manager that runs `limewood serve` with `arguments` in a subprocess and yields its URL."""
    return run_server_command([*command, "serve", *map(str, arguments), "--port", str(port)], **options)


@contextmanager
def run_server_command(command, **options):
    """Run `command`, which must start a Limewood server, and yield the URL that it prints.

    `options` are passed to `subprocess.Popen`. On exit, assert that the server printed no traceback.
    """
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            output = ""
            while not (match := re.search(r"Limewood is at (\S+)", output)):
                output += (line := process.stderr.readline())
                assert line, output
            remaining_output = pool.submit(process.stderr.read)  # A full pipe would block the server.
            yield match[1]
        finally:
            process.terminate()
            try:
                process.wait(timeout=60)
            finally:
                process.kill()
        assert "Traceback" not in remaining_output.result(), remaining_output.result()
