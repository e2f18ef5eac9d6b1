VERSION = $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN = .venv/bin
READY = .venv/installed
OLDEST_DBT = .venv/oldest-dbt
TOOLS = $(CURDIR)/.venv/tools

.PHONY: actionlint docker-compose oldest-dbt compiled dev test lint bench lock

dev: $(READY)
	@exec $(BIN)/fsc dev $(ARGS)

# More workers than cores: the tests of the whole product mostly wait for the next minute.
test: compiled
	$(BIN)/pytest -n 6 --dist loadfile --no-loadscope-reorder $(ARGS)

# Tests start hundreds of processes. Where Python may not write bytecode, each would compile the source.
compiled: $(READY)
	@$(BIN)/python -m compileall -q fsc_orchestration

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: compiled
	$(BIN)/python -m benchmarks.run $(ARGS)

lock:
	uv pip compile -q pyproject.toml --extra dev --universal --python-version $(VERSION) --upgrade \
		--no-header --no-annotate -o requirements.txt
	uv pip compile -q tests/dbt_package/oldest-dbt.in --universal --python-version 3.11 \
		--no-header --no-annotate -o tests/dbt_package/oldest-dbt.txt

# The dbt packages are also tested on dbt 1.7, which needs an environment of its own and Python 3.11.
oldest-dbt: $(OLDEST_DBT)/installed

$(OLDEST_DBT)/installed: tests/dbt_package/oldest-dbt.txt $(READY)
	$(BIN)/uv venv --quiet --clear --no-project --python 3.11 $(OLDEST_DBT)
	$(BIN)/pip --python $(OLDEST_DBT) install --quiet --disable-pip-version-check --no-deps -r $<
	@touch $@

# These check the workflows that `fsc migrate` edits, and deploy/compose.yaml. conda-forge builds both.
actionlint docker-compose:
	@PATH="$(TOOLS)/bin:$$PATH"; command -v $@ >/dev/null || \
		micromamba create --yes --quiet --prefix "$(TOOLS)" --channel conda-forge actionlint docker-compose

$(READY): requirements.txt pyproject.toml
	@command -v $(PYTHON) >/dev/null || { echo "Python $(VERSION) is needed."; exit 1; }
	$(PYTHON) -m venv --clear .venv
	@echo "Installing the pinned packages into .venv. This takes a few minutes, once."
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation -e .
	@touch $@
