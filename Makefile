PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
HOST ?= 127.0.0.1
PORT ?= 8000
# A new data folder starts with the demo. DEMO=0 switches that off, and DEMO=1 always adds it.
DEMO_OPTION := $(if $(DEMO),$(if $(filter 1,$(DEMO)),--demo),--demo-if-new)
BIN := .venv/bin
# In collection order, because by default the long files that hold one test would run last, alone.
PARALLEL := --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-postgres test-esp32 esp32-constants lint install

run: install
	@exec $(BIN)/escnas serve --host $(HOST) --port $(PORT) $(DEMO_OPTION)

# Two at a time, with a thread each: the live tests spend much of their time waiting.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL)

# Whatever uses a database, again. The ignored tests exercise the sensor, the disk, the wheel,
# the backbone and the pages' styles.
test-postgres: install
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks._services $(BIN)/pytest $(PARALLEL) \
		tests/site tests/live tests/esp32/test_dashboard.py \
		--ignore tests/live/test_install.py --ignore tests/live/test_faults.py \
		--ignore tests/live/test_starter_model.py --ignore tests/site/test_backbone_runs.py \
		--ignore tests/live/test_wheel.py -k 'not passes_axe'

test-esp32: install
	OMP_NUM_THREADS=1 $(BIN)/pytest $(PARALLEL) tests/esp32

esp32-constants: install
	$(BIN)/python -m sensors_agent.esp32.constants

# In a data folder of their own, because loading the settings creates one.
lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && export ESCNAS_DATA_DIR="$$folder" \
		&& $(BIN)/mypy && $(BIN)/escnas makemigrations --check --dry-run

install: .venv/installed

.venv/pyvenv.cfg: .python-version
	@$(PYTHON) -V | grep -qF ' $(PYTHON_VERSION).' \
		|| { echo "ESC-NAS needs Python $(PYTHON_VERSION): install it, or set PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing into .venv. PyTorch and TensorFlow make this a few minutes."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
