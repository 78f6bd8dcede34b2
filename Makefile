PYTHON ?= python3
BIN := .venv/bin
# uv installs no bytecode, so without this every process would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint docs

demo: .venv/installed
	$(BIN)/featsift demo

# Idle OpenMP and BLAS threads sleep: by default they spin, on the core that the other test process needs.
PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

test: .venv/installed-dev
	$(PYTEST) --durations 15

quick: .venv/installed-dev
	$(PYTEST) -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/zensical build --strict

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	.ci/uv pip install --python $(BIN)/python --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/uv
	.ci/uv pip install --python $(BIN)/python --editable ".[dev]"
	touch $@ .venv/installed
