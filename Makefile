PYTHON ?= python3
DEVICE ?= cuda
PIP_INSTALL := pip install -c constraints.txt $(PIP_OPTIONS)
BIN := .venv/bin
INSTALLED := .venv/.installed
ESCNN_PYTHON := .venv-escnn/bin/python
FAMILY_PYTHON := .venv-mm-family/bin/python
ONEDL_PYTHON := .venv-onedl/bin/python
X_PYTHON := .venv-albumentationsx/bin/python
LOWEST ?= .venv-lowest
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

# The MM stack asks for OpenCV's desktop build, which cannot load on a server without libGL.
mend_opencv = $(1) -c 'import cv2' 2>/dev/null || $(1) -m pip install --force-reinstall --no-deps \
	"opencv-python-headless==$$($(1) -c 'import importlib.metadata as m; print(m.version("opencv-python"))')"

# An environment that holds only what differs, and finds all else in the first, the editable mmcanon included.
layer = $(BIN)/python -m venv --clear --without-pip $(1) && \
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" > "$$($(1)/bin/python $(SITE_PACKAGES))/first.pth"

export NO_ALBUMENTATIONS_UPDATE := 1
export ALBUMENTATIONS_OFFLINE := 1
export ALBUMENTATIONS_NO_TELEMETRY := 1
# The checks start many interpreters, and each would compile all that it imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-albumentationsx test-escnn test-gpu test-lowest test-mm-family test-onedl lint wheel-check install

demo: install
	$(BIN)/mmcanon demo --out work_dirs/demo

# mkdocstrings formats signatures with the ruff that it finds on the PATH.
docs: install
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build --strict

# By default the files with the fewest tests would come last, and those are the slowest.
test: install
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

test-albumentationsx: .venv-albumentationsx/.installed
	$(X_PYTHON) -m pytest tests/with_mm_family/test_albumentations.py

# The import comes first, since these tests are skipped without escnn.
test-escnn: .venv-escnn/.installed
	$(ESCNN_PYTHON) -c 'import escnn'
	$(ESCNN_PYTHON) -m pytest tests/with_escnn

# With DEVICE=cpu, the same checks run on the CPU.
test-gpu: ON_DEVICE := $(if $(filter cpu,$(DEVICE)),CUDA_VISIBLE_DEVICES=) $(BIN)/python
test-gpu: install
	@test $(DEVICE) = cpu || $(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' || \
		{ echo "No CUDA GPU was found, so nothing was checked. To check the CPU: make test-gpu DEVICE=cpu"; exit 1; }
	$(ON_DEVICE) -m pytest tests/on_device
	$(ON_DEVICE) benchmarks/mobius_batch.py --no-compile

test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -n 2 --dist loadfile --no-loadscope-reorder

test-mm-family: .venv-mm-family/.installed
	$(FAMILY_PYTHON) -c 'import albumentations, mmdet, mmpose, mmseg, pycocotools, transformers'
	$(FAMILY_PYTHON) -m pytest tests/with_mm_family tests/mm/test_train_resume_test.py

test-onedl: .venv-onedl/.installed
	$(ONEDL_PYTHON) -c 'import sys, mmengine, mmpretrain; assert all(m.__file__.startswith(sys.prefix) for m in (mmengine, mmpretrain))'
	$(ONEDL_PYTHON) -m pytest tests/mm/test_train_resume_test.py tools/test_requirements.py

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
	$(BIN)/$(PIP_INSTALL) -e '.[docs,lint,test]'
	@$(call mend_opencv,$(BIN)/python)
	@touch $@

# escnn needs NumPy 1, so it gets an environment of its own.
.venv-escnn/.installed: $(INSTALLED)
	$(call layer,.venv-escnn)
	$(ESCNN_PYTHON) -m $(PIP_INSTALL) -e '.[escnn]'
	@$(call mend_opencv,$(ESCNN_PYTHON))
	@touch $@

.venv-mm-family/.installed: $(INSTALLED) tests/with_mm_family/requirements.txt
	$(call layer,.venv-mm-family)
	$(FAMILY_PYTHON) -m $(PIP_INSTALL) -r tests/with_mm_family/requirements.txt mmcv-lite
	$(FAMILY_PYTHON) -m $(PIP_INSTALL) --no-deps mmpose
	@touch $@

# It is AGPL, so it is a dependency of these tests alone.
.venv-albumentationsx/.installed: $(INSTALLED)
	$(call layer,.venv-albumentationsx)
	$(X_PYTHON) -m $(PIP_INSTALL) albumentationsx
	@touch $@

# Each lower bound in the two files becomes an exact version. The bound on setuptools is only for building.
$(LOWEST)/.installed: pyproject.toml setup.py
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --upgrade pip
	grep -ohE '"[A-Za-z0-9_-]+>=[0-9.]+' $^ | grep -v setuptools | sed 's/"//; s/>=/==/' > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/pip install -c $(LOWEST)/lowest.txt $(PIP_OPTIONS) -e '.[albumentations,test]'
	@$(call mend_opencv,$(LOWEST)/bin/python)
	@touch $@

.venv-onedl/.installed: $(INSTALLED)
	$(call layer,.venv-onedl)
	$(ONEDL_PYTHON) -m $(PIP_INSTALL) onedl-mmengine onedl-mmpretrain
	@touch $@
