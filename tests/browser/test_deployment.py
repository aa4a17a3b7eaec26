"""The dashboard when installed as documented, under `shiny run`, and behind a proxy."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests

from explainers.methods.registry import explain_with_all_methods
from tests.browser.processes import find_free_port, run_server_command, serve_dashboard
from tests.browser.upload_helpers import upload_file
from tests.support.docs import DOCS_DIRECTORY, README, find_code_blocks, find_code_spans, find_commands
from tests.support.helpers import PROJECT_ROOT, make_numeric_dataset

pytestmark = pytest.mark.slow
BIN_DIRECTORY = Path(sys.executable).parent
SERVING_PAGE = DOCS_DIRECTORY / "serving.md"
NGINX = shutil.which("nginx", path=os.pathsep.join([os.environ["PATH"], str(BIN_DIRECTORY), "/usr/sbin"]))
NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        {snippet}
    }}
}}
"""


def get_status_for_host(host, url):
    """Return the HTTP status of a request to `url` with the Host header `host`."""
    return requests.get(url, headers={"Host": host}).status_code


def make_subprocess_options(directory):
    """Return options for a subprocess in `directory` that cannot import the checkout and uses this Python."""
    unset = ("PYTHONPATH", "MAKEFLAGS", "PYTHON", "VENV")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    return {"cwd": directory, "env": env | {"PATH": f"{BIN_DIRECTORY}{os.pathsep}{env['PATH']}"}}


def link_site_packages(venv):
    """Make this environment's packages importable in `venv`, which avoids a download of one gigabyte."""
    (site,) = venv.glob("lib/*/site-packages")
    (site / "linked.pth").write_text(sysconfig.get_path("purelib"))


def find_package_directory(venv):
    """Return the directory from which `venv` imports `explainers`."""
    code = "import explainers; print(explainers.__path__[0])"
    return Path(
        subprocess.check_output(
            [venv / "bin" / "python", "-c", code], text=True, **make_subprocess_options(venv)
        ).strip()
    )


def copy_compiled_kernels(package_directory):
    """Copy this checkout's kernel cache into another `explainers` directory, which then need not compile again."""
    for path in (PROJECT_ROOT / "explainers").rglob("*.nb[ic]"):
        destination = package_directory / path.relative_to(PROJECT_ROOT / "explainers")
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, destination)


@pytest.fixture
def checkout(tmp_path):
    """A copy of the project with nothing installed."""
    directory = shutil.copytree(PROJECT_ROOT, tmp_path / "checkout", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    copy_compiled_kernels(directory / "explainers")
    return directory


@pytest.fixture
def venv(checkout):
    subprocess.run([sys.executable, "-m", "venv", checkout / ".venv"], check=True)
    link_site_packages(checkout / ".venv")
    return checkout / ".venv"


def test_make_run_serves_dashboard(app, iris, checkout, venv):
    assert ["make", "run"] in find_commands(README)
    with run_server_command(["make", "run", "STUDY=--port 0"], **make_subprocess_options(checkout)) as url:
        app.open(url, study="iris").assert_plots_match(explain_with_all_methods(iris, 5).values())
        app.page.goto("about:blank")
    assert find_package_directory(venv) == checkout / "explainers"


def test_readme_commands_work_without_make(app, iris, checkout):
    """Each line runs as written, except that the server uses a free port and pytest only collects the tests."""
    create, activate, *lines = find_code_blocks(README, "sh")[1].splitlines()
    venv, options = checkout / ".venv", make_subprocess_options(checkout)
    options["env"]["PYTEST_ADDOPTS"] = "--collect-only"
    subprocess.run(["bash", "-c", create], check=True, **options)
    link_site_packages(venv)
    for line in lines:
        if line.startswith("limewood serve"):
            assert find_package_directory(venv) == checkout / "explainers"
            with run_server_command(["bash", "-c", f"{activate} && exec {line} --port 0"], **options) as url:
                app.open(url, study="iris").assert_plots_match(explain_with_all_methods(iris, 5).values())
                app.page.goto("about:blank")
        else:
            as_module = re.sub("^pytest", "python -m pytest", line)  # A linked package has no console script.
            subprocess.run(["bash", "-c", f"{activate} && {as_module}"], check=True, **options)


def test_documented_extras_install(checkout, venv):
    """pip only warns about an unknown extra, so the test checks each extra in the installed package's metadata."""
    page = DOCS_DIRECTORY / "data-scientists.md"
    documented_extras = [
        match[1] for span in find_code_spans(page) if (match := re.fullmatch(r'(?:pip install )?"\.\[(\w+)\]"', span))
    ]
    assert documented_extras == ["xgboost", "lightgbm", "catboost", "images", "dask"]
    assert all(
        argv[1:] in [["install", f".[{extra}]"] for extra in documented_extras]
        for argv in find_commands(page)
        if argv[0] == "pip"
    )
    # The tests have xgboost-cpu. The extra "xgboost" would download CUDA libraries, so only its metadata is checked.
    extras = ",".join(extra for extra in documented_extras if extra != "xgboost")
    subprocess.run(
        [venv / "bin" / "pip", "install", "--quiet", f".[{extras}]"], check=True, **make_subprocess_options(checkout)
    )
    (metadata,) = venv.glob("lib/*/site-packages/limewood-*.dist-info/METADATA")
    package_by_extra = {
        extra: name for name, extra in re.findall(r"Requires-Dist: (\w+).*extra == .(\w+)", metadata.read_text())
    }
    assert package_by_extra == {extra: extra for extra in documented_extras} | {
        "images": "kaleido",
        "dask": "distributed",
    }


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_serves_and_explains(app, iris, tmp_path, source):
    if source == "git" and not (PROJECT_ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    venv, requirement, options = tmp_path / "env", f"git+{PROJECT_ROOT.as_uri()}", make_subprocess_options(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--outdir", tmp_path, PROJECT_ROOT], check=True, capture_output=True
        )
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.run([venv / "bin" / "pip", "install", "--quiet", "--no-deps", requirement], check=True, **options)
    link_site_packages(venv)
    package_directory = find_package_directory(venv)
    assert package_directory.is_relative_to(venv)
    copy_compiled_kernels(package_directory)
    command = [venv / "bin" / "limewood"]
    assert subprocess.check_output([*command, "explain", "iris", "--case", "5"], **options).count(b"\n") == 12
    with serve_dashboard("iris", command=command, **options) as url:
        app.open(url).assert_plots_match(explain_with_all_methods(iris, 5).values())
        app.page.goto("about:blank")


def test_shiny_run_honours_host_environment_variables(app, iris):
    port = find_free_port()
    variables = dict(span.split("=") for span in find_code_spans(SERVING_PAGE) if re.match(r"LIMEWOOD_\w+=", span))
    url = f"http://127.0.0.1:{port}/"
    with subprocess.Popen(
        [BIN_DIRECTORY / "shiny", "run", "app.py", "--port", str(port), "--log-level", "info"],
        cwd=PROJECT_ROOT,
        env=os.environ | variables,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            assert any("Uvicorn running" in line for line in process.stderr)
            assert [get_status_for_host(host, url) for host in ("lab.example.org", "other.example.org")] == [200, 403]
            app.open(url, study="iris").assert_plots_match(explain_with_all_methods(iris, 5).values())
            app.page.goto("about:blank")
        finally:
            process.terminate()


@contextmanager
def run_nginx(directory, snippet, upstream):
    """Run nginx on a free port with the location block `snippet`, proxying to `upstream`. Yield the public URL."""
    port, snippet = find_free_port(), snippet.replace("127.0.0.1:8000", urlsplit(upstream).netloc)
    (directory / "nginx.conf").write_text(NGINX_CONF.format(port=port, snippet=snippet))
    with subprocess.Popen([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            while not (directory / "nginx.pid").exists():  # nginx writes it once it is listening.
                assert process.poll() is None
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}{re.search(r'location (.+) ', snippet)[1]}"
        finally:
            process.terminate()


@pytest.mark.skipif(NGINX is None, reason="nginx is not installed; `make test` gets it where there is apt")
@pytest.mark.parametrize("forwards_root_path", [False, True], ids=["sub-path stripped", "sub-path passed on"])
def test_dashboard_works_behind_documented_nginx(app, iris, tmp_path, forwards_root_path):
    (snippet,) = find_code_blocks(SERVING_PAGE, "nginx")
    (options,) = [argv[2:] for argv in find_commands(SERVING_PAGE) if "--behind-proxy" in argv]
    if forwards_root_path:
        snippet = snippet.replace(":8000/;", ":8000;")
        options += shlex.split(next(span for span in find_code_spans(SERVING_PAGE) if span.startswith("--root-path")))
    table_path = tmp_path / "table.csv"
    make_numeric_dataset(30_000)[0].to_csv(table_path, index=False)  # This exceeds nginx's default limit of 1 MB.
    with serve_dashboard("iris", *options) as url, run_nginx(tmp_path, snippet, url) as public_url:
        assert [get_status_for_host(host, public_url) for host in ("lab.example.org", "other.example.org")] == [
            200,
            403,
        ]
        app.open(public_url).click("Next case").assert_plots_match(explain_with_all_methods(iris, 10).values())
        assert b"petal_width" in app.download("CSV").read_bytes()
        app.click("Data").click("Your own table and model")
        assert "30,000 rows" in upload_file(app, "table", table_path).get_text("size")
        app.page.goto("about:blank")
