PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST_PYTHON ?= python3.11
LOWEST := $(VENV)-lowest

# Without cached bytecode, every process that a test starts compiles the whole project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-lowest check bench pins browser nginx

run: $(VENV)/installed
	$(BIN)/limewood serve $(STUDY)

test: $(VENV)/installed-dev browser
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" $(TESTS)

# Installs, nginx, Dask, the sweeps of every view, and other tests that take several seconds.
test-slow: $(VENV)/installed-dev browser nginx
	$(BIN)/pytest -n 2 --dist worksteal -m slow $(TESTS)

# The library's quick tests and those marked `lowest`, on the oldest Python and the lowest versions allowed.
test-lowest: $(LOWEST)/installed
	PYTHONPATH="$(CURDIR)" $(LOWEST)/bin/pytest -n 2 --dist worksteal -m "lowest or not slow" $(or $(TESTS),tests/explainers)

check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# explainerdashboard needs an older NumPy, and so an environment of its own.
bench: $(VENV)/installed-dev browser
	$(BIN)/pip install --quiet -r benchmarks/requirements.txt
	$(PYTHON) -m venv $(VENV)-peer
	$(VENV)-peer/bin/pip install --quiet explainerdashboard
	PEER_PYTHON=$(VENV)-peer/bin/python $(BIN)/python -m benchmarks $(SUITES)

# The browser on PATH, else the system's package, else Playwright's own.
browser: $(VENV)/installed-dev
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| (apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core) \
		|| $(BIN)/playwright install chromium

# The nginx on PATH, else the program out of the system's package: installing that would start a service on port 80.
nginx: $(VENV)/installed-dev
	@command -v nginx || command -v $(BIN)/nginx \
		|| (mkdir -p $(VENV)/nginx && cd $(VENV)/nginx \
			&& (apt-get download -qq nginx || (apt-get update -qq && apt-get download -qq nginx)) \
			&& dpkg-deb --extract nginx_*.deb . && usr/sbin/nginx -v && cp usr/sbin/nginx ../bin/) \
		|| echo "There is no nginx, so its test will be skipped."

$(VENV)/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed requirements-dev.txt
	$(BIN)/pip install --quiet --no-compile -r requirements-dev.txt
	touch $@

$(LOWEST)/installed: requirements-lowest.txt | $(VENV)/installed-dev
	$(OLDEST_PYTHON) -m venv --clear --without-pip $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python -r requirements-lowest.txt
	touch $@

# The lowest pins are made afresh, since an old pin would outlast a lowered bound.
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins: $(VENV)/installed-dev
	$(PIN) pyproject.toml -o requirements.txt
	$(PIN) --group dev -c requirements.txt -o requirements-dev.txt
	$(PIN) pyproject.toml --group lowest --resolution lowest-direct --upgrade -o requirements-lowest.txt
