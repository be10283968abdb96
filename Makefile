# Everything here works on a machine that has only a C compiler and Python 3.10 or later.
# What else it needs goes into $(VENV). `make VENV=/some/environment` uses one that exists.

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=

export PATH := $(abspath $(VENV))/bin:$(abspath $(BUILD)):$(PATH)
export PYTHONPATH := $(CURDIR)/python
export TILEC_BUILD := $(abspath $(BUILD))
python := $(abspath $(VENV))/bin/python

.PHONY: all demo test lint sanitize clean

# The library, the program $(BUILD)/tilec, and the Python extension in python/tilec.
all: $(VENV)/.requirements
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DTILEC_TESTS=ON -DTILEC_PYTHON=inplace \
	    -DPython_EXECUTABLE=$(python) $(CMAKE_FLAGS)
	@cmake --build $(BUILD) -- --quiet

demo: all
	@for example in sparse_row_sum column_sum group_tables; do $(python) -m tilec examples/$$example.py || exit; done

test: all
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error
	$(python) -m pytest -q -n auto $(PYTEST_FLAGS)

lint: all
	$(python) -m pip install --quiet -r .ci/requirements.txt
	BUILD=$(BUILD) .ci/lint

# The same tests on a build with AddressSanitizer and UndefinedBehaviorSanitizer; then those that start threads,
# with ThreadSanitizer.
sanitize: $(VENV)/.requirements
	BUILD=$(BUILD)-sanitize .ci/sanitize $(PYTEST_FLAGS)
	BUILD=$(BUILD)-sanitize-threads .ci/sanitize-threads

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-sanitize-threads python/tilec/_core.abi3.so

$(VENV)/.requirements: tests/requirements.txt
	test -x $(python) || $(PYTHON) -m venv $(VENV)
	$(python) -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
