# Each target sets up what it needs in a local virtual environment.

PYTHON ?= python3
CLANG ?= clang++
# For each target of `make fuzz`.
FUZZ_SECONDS ?= 120
PIP = -m pip install --quiet --disable-pip-version-check
NATIVE := $(shell find native -type f)
SOURCE := $(shell find src -type f -not -name '*.pyc' -not -name '*.so')
BUILD_INPUTS = pyproject.toml CMakeLists.txt $(NATIVE)

.PHONY: demo test test-peers fuzz fuzz-short drill soak lint format docs bench clean

demo: .venv/feedline
	.venv/bin/python examples/resume_demo.py

test: .venv/feedline .venv/test.installed
	$(WRAP) .venv/bin/python -m pytest --ignore=tests/peers $(ARGS)

# Beam and Flower each pin libraries below TensorFlow's, so they cannot share its environment.
test-peers: .venv-peers/feedline .venv-beam/feedline .venv-flower/feedline build/minio/bin/minio
	PATH="$(CURDIR)/build/minio/bin:$$PATH" $(WRAP) .venv-peers/bin/python -m pytest tests/peers --ignore=tests/peers/beam --ignore=tests/peers/flower $(ARGS)
	$(WRAP) .venv-beam/bin/python -m pytest tests/peers/beam
	$(WRAP) .venv-flower/bin/python -m pytest tests/peers/flower

# A real S3 server, against which the tests count requests.
build/minio/bin/minio:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/minio --channel conda-forge minio-server

fuzz: FUZZ_TIME = --seconds $(FUZZ_SECONDS)
fuzz fuzz-short: .venv/feedline .venv/test.installed .venv/fuzz.installed build/address/built build/thread/built
	PYTHONPATH=tests $(WRAP) .venv/bin/python -m fuzz $(FUZZ_TIME) $(ARGS)

drill: DRILLS = kill full-disk ctrl-c
soak: DRILLS = soak
drill soak: .venv/feedline .venv/test.installed
	PYTHONPATH=tests $(WRAP) .venv/bin/python -u -m drills $(DRILLS) $(ARGS)

# mypy needs the types of PyTorch and JAX, so the linters live with the peers.
lint: .venv-peers/feedline
	.venv-peers/bin/ruff check .
	.venv-peers/bin/ruff format --check .
	.venv-peers/bin/mypy
	.venv-peers/bin/lint-imports
	.venv-peers/bin/clang-format --dry-run --Werror $(NATIVE)

format: .venv-peers/installed
	.venv-peers/bin/ruff check --fix --exit-zero .
	.venv-peers/bin/ruff format .
	.venv-peers/bin/python docs/make_api.py
	.venv-peers/bin/clang-format -i $(NATIVE)

docs: .venv-docs/installed
	.venv-docs/bin/sphinx-build --quiet --fresh-env --fail-on-warning --doctree-dir build/doctrees docs build/site

bench: .venv-peers/feedline .venv-peers/bench.installed build/minio/bin/minio
	PATH="$(CURDIR)/build/minio/bin:$$PATH" .venv-peers/bin/python -m benchmarks $(ARGS)

.venv-peers/bench.installed: requirements/bench.txt .venv-peers/installed
	.venv-peers/bin/python $(PIP) -r $<
	touch $@

clean:
	rm -rf .venv .venv-* build dist

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: requirements/%.txt | .venv/bin/python
	.venv/bin/python $(PIP) -r $<
	touch $@

# Without build isolation, a change to one C++ file recompiles only that file.
.venv/feedline: .venv/build.installed $(BUILD_INPUTS) $(filter %/__init__.py,$(SOURCE))
	PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/python $(PIP) --no-build-isolation --editable .
	touch $@

build/wheels/own/built: .venv/build.installed $(BUILD_INPUTS) $(SOURCE)
	rm -rf $(@D)
	PATH="$(CURDIR)/.venv/bin:$$PATH" .venv/bin/python -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir $(@D) .
	touch $@

build/address/built: SANITIZE = address,undefined,fuzzer-no-link
build/thread/built build/no-gil/built: SANITIZE = thread
build/address/built build/thread/built: FOR_PYTHON = .venv
build/no-gil/built: FOR_PYTHON = build/builders/3.14t
build/no-gil/built: build/builders/3.14t/installed
build/address/built build/thread/built build/no-gil/built: .venv/build.installed CMakeLists.txt $(NATIVE)
	PATH="$(CURDIR)/.venv/bin:$$PATH" cmake -S . -B $(@D) -G Ninja --log-level=WARNING \
	  -DCMAKE_CXX_COMPILER=$(CLANG) -DFEEDLINE_SANITIZE=$(SANITIZE) \
	  -DPython_EXECUTABLE=$(CURDIR)/$(FOR_PYTHON)/bin/python \
	  -Dnanobind_DIR=$$(.venv/bin/python -m nanobind --cmake_dir)
	.venv/bin/cmake --build $(@D) -- --quiet
	touch $@

# The heavy peers get environments of their own, and test the wheel.
.PRECIOUS: .venv-%/installed
.venv-%/installed: requirements/%.txt requirements/pytest.txt requirements/test.txt requirements/free-threaded.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python $(PIP) -r $<
	$(if $(wildcard requirements/$*-no-deps.txt),.venv-$*/bin/python $(PIP) --no-deps -r requirements/$*-no-deps.txt)
	touch $@

.venv-%/feedline: .venv-%/installed build/wheels/own/built
	.venv-$*/bin/python $(PIP) --force-reinstall --no-deps build/wheels/own/*.whl
	.venv-$*/bin/python $(PIP) build/wheels/own/*.whl
	touch $@

include platforms.mk
