BIN := .venv/bin
UV := .uv/bin/uv
# TORCH=cpu takes PyTorch's own build for processors, in place of PyPI's.
TORCH ?=

.PHONY: demo serve install browser test lint format benchmarks

demo: install
	$(BIN)/stratascope demo

serve: install
	$(BIN)/stratascope serve

install: .venv/installed

# Any python3 will do for uv. It runs from /, where .python-version does not send pyenv to a Python that it may lack.
$(UV):
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/pip install --quiet uv

.venv/installed: requirements.txt pyproject.toml .python-version | $(UV)
	@echo "Installing into .venv, once. On Linux that takes 7 GB, most of it for GPUs; TORCH=cpu leaves that part out."
	$(UV) venv --clear .venv
	$(UV) pip install --python .venv --compile-bytecode $(if $(TORCH),--torch-backend $(TORCH)) --editable ".[dev]"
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
