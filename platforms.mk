# Wheels, and the tests on other Pythons, libraries and processors. The Pythons are conda-forge's.

MATRIX = oldest 3.12 3.13 3.14 3.14t robots colab

.PHONY: wheel test-install matrix $(MATRIX:%=test-%) test-arm races

wheel: build/wheels/own/built .venv/wheel.installed
	rm -rf dist
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheels/own/*.whl
	.venv/bin/python -m build --sdist --no-isolation

test-install: wheel
	.ci/check-install $(PYTHON)

matrix: test $(MATRIX:%=test-%) test-install test-arm races

test-oldest test-3.12 test-3.13 test-3.14 test-3.14t: TESTS = tests --ignore=tests/peers $(LEAVE_OUT:%=--ignore=%)
test-robots: TESTS = tests/peers/jax $(patsubst %,tests/peers/torch/test_%.py,loader looks iterable_dataset following) \
  tests/peers/torch/test_embedding.py::test_trains_inside_a_compiled_function
test-colab: TESTS = tests/cli tests/io tests/pipeline
$(MATRIX:%=test-%): test-%: build/envs/%/feedline
	$(WRAP) build/envs/$*/bin/python -m pytest -p no:cacheprovider $(TESTS) $(ARGS)

# Each environment's Python, and the one that builds its wheel. From 3.12 on they share one.
python_of = $(or $(PYTHON_OF_$(1)),$(1))
builder_of = $(patsubst 3.13,3.12,$(patsubst 3.14,3.12,$(call python_of,$(1))))
requirements_of = requirements/$(if $(PYTHON_OF_$(1)),$(1),$(if $(filter %t,$(1)),free-threaded,test)).txt
PYTHON_OF_oldest = 3.10
PYTHON_OF_robots = 3.10
PYTHON_OF_colab = 3.12

.SECONDARY:
.SECONDEXPANSION:

build/pythons/%/bin/python:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/pythons/$* --channel conda-forge pip \
	  python=$(*:t=) $(if $(filter %t,$*),python-freethreading)

build/builders/%/installed: requirements/build.txt | build/pythons/%/bin/python
	$| -m venv $(@D)
	$(@D)/bin/python $(PIP) -r $<
	touch $@

build/wheels/3.%/built: build/builders/3.%/installed $(BUILD_INPUTS) $(SOURCE)
	rm -rf $(@D)
	PATH="$(CURDIR)/$(<D)/bin:$$PATH" python -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir $(@D) .
	touch $@

# The pip that comes with Python 3.10 cannot resolve Orbax's extras.
build/envs/%/installed: $$(call requirements_of,$$*) | build/pythons/$$(call python_of,$$*)/bin/python
	$| -m venv --clear $(if $(filter robots,$*),--upgrade-deps) $(@D)
	$(@D)/bin/python $(PIP) -r $<
	touch $@

# Installing feedline must change no version that is there.
build/envs/%/feedline: build/wheels/$$(call builder_of,$$*)/built build/envs/%/installed
	$(@D)/bin/python -m pip freeze --exclude feedline > $(@D)/before.txt
	$(@D)/bin/python $(PIP) --force-reinstall --no-deps $(<D)/*.whl
	$(@D)/bin/python $(PIP) --only-binary :all: $(<D)/*.whl
	$(@D)/bin/python -m pip freeze > $(@D)/after.txt
	! grep -vxFf $(@D)/after.txt $(@D)/before.txt
	touch $@

test-arm: .venv/build.installed
	.ci/test-arm $(ARGS)

races: build/no-gil/built build/envs/3.14t/feedline
	PYTHONPATH=tests $(WRAP) build/envs/3.14t/bin/python -m fuzz threads $(ARGS)
