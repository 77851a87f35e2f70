PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
ESCNN_PYTHON := .venv-escnn/bin/python
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

# The MM stack asks for OpenCV's desktop build, which cannot load on a server without libGL.
mend_opencv = $(1) -c 'import cv2' 2>/dev/null || $(1) -m pip install --force-reinstall --no-deps \
	"opencv-python-headless==$$($(1) -c 'import importlib.metadata as m; print(m.version("opencv-python"))')"

.PHONY: demo test test-escnn lint wheel-check install

demo: install
	$(BIN)/mmcanon demo --out work_dirs/demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile

# The import comes first, since these tests are skipped without escnn.
test-escnn: .venv-escnn/.installed
	$(ESCNN_PYTHON) -c 'import escnn'
	$(ESCNN_PYTHON) -m pytest tests/with_escnn

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: install
	PYTHON=$(BIN)/python tools/check_install.sh

install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "mmcanon needs Python 3.10 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --upgrade pip
	$(BIN)/pip install -c constraints.txt -e '.[test,lint]'
	@$(call mend_opencv,$(BIN)/python)
	@touch $@

# escnn needs NumPy 1, so it gets an environment of its own, which finds all else in the first.
.venv-escnn/.installed: $(INSTALLED)
	$(BIN)/python -m venv --clear --without-pip .venv-escnn
	$(BIN)/python $(SITE_PACKAGES) > "$$($(ESCNN_PYTHON) $(SITE_PACKAGES))/first.pth"
	$(ESCNN_PYTHON) -m pip install -c constraints.txt -e '.[escnn]'
	@$(call mend_opencv,$(ESCNN_PYTHON))
	@touch $@
