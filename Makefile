PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo serve install browser test lint format benchmarks

demo: install
	$(BIN)/stratascope demo

serve: install
	$(BIN)/stratascope serve

install: $(INSTALLED)

# torch goes first and pinned: left to the resolver, it comes as a GPU build of several gigabytes.
$(INSTALLED): requirements.txt pyproject.toml
	@echo "Installing into .venv. This downloads about 1 GB, once."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install $(PIP_FLAGS) torch==2.13.0
	$(BIN)/pip install $(PIP_FLAGS) --editable ".[dev]"
	touch $@

# The browser tests use the system's Chromium, or else Playwright's own.
browser: install
	@command -v chromium >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null && apt-get update -qq \
			&& DEBIAN_FRONTEND=noninteractive apt-get install -qq -y chromium >/dev/null; } \
		|| $(BIN)/playwright install chromium

test: browser
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

benchmarks: install
	$(BIN)/python -m benchmarks
