PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: demo test

# Separate a mixture of two synthetic voices with the bundled model, and score the tracks.
demo: $(VENV)/.score
	$(BIN)/dptsep prepare custom --source egs/mini/speech --count 1 --mixtures exp/demo/mixtures --data exp/demo/data
	$(BIN)/dptsep separate exp/demo/data/test -o exp/demo/separated --overwrite
	$(BIN)/dptsep score exp/demo/data/test exp/demo/separated

test: $(VENV)/.dev $(VENV)/.peers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/shellcheck -x .ci/run recipes/*.sh egs/*/*.sh
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	touch $@

$(VENV)/.score $(VENV)/.dev: $(VENV)/.%: pyproject.toml $(VENV)/.created
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

$(VENV)/.peers: requirements-peers.txt $(VENV)/.created
	$(BIN)/pip install --quiet --no-deps --no-compile --requirement $<
	touch $@
