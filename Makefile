OLDEST := $(shell cat .python-version)
NEWEST := 3.15
# Only the oldest has ONNX Runtime, so it is the first choice.
PYTHON ?= $(shell python$(OLDEST) -c '' 2>/dev/null && echo python$(OLDEST) || echo python3)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# mim runs the `python` that it finds there.
INSIDE := PATH="$(BIN):$$PATH"

VERSION := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
# The name holds the version, so that an environment of another one is made again.
INSTALLED := $(VENV)/installed-$(VERSION)

.PHONY: demo test test-newest main-tests lint python

demo: $(INSTALLED)
	$(INSIDE) PYTHONWARNINGS="ignore:pkg_resources is deprecated" mim run mmdet_incfew demo

test: lint
	$(INSIDE) OMP_NUM_THREADS=1 pytest -n 2 --dist loadgroup

# The main job, on the Python that most users have.
test-newest:
	PYENV_VERSION=$(NEWEST) $(MAKE) PYTHON=python$(NEWEST) VENV=$(VENV)-newest main-tests

main-tests: $(INSTALLED)
	$(INSIDE) OMP_NUM_THREADS=1 pytest tests/apis/test_main_job.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(OLDEST)".split("."))))' || \
		{ echo "mmdet_incfew needs Python $(OLDEST) or later, and $(PYTHON) is $(or $(VERSION),missing)." \
		"Run: make PYTHON=python$(OLDEST) $(MAKECMDGOALS)" >&2; exit 1; }

# OpenCV needs two system libraries that slim images lack. Only root can add them.
$(INSTALLED): pyproject.toml setup.py | python
	[ ! -f $(VENV)/pyvenv.cfg ] || grep -q '^version.* = $(VERSION)\b' $(VENV)/pyvenv.cfg || rm -r $(VENV)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -e '.[onnx]' --group dev
	$(BIN)/python -c "import cv2" 2>/dev/null || [ "$$(id -u)" != 0 ] || \
		(apt-get update -qq && apt-get install -y -qq libgl1 libglib2.0-0)
	touch $@
