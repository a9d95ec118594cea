# `make lint` checks every source file; `make lint-tidy C_FILES=x.c` checks one.

SOURCE_FOLDERS := arch bench docs policy supervisor tests tools .ci
files_named = $(sort $(shell find $(SOURCE_FOLDERS) -type f -name '$(1)'))

C_FILES ?= $(call files_named,*.[ch])
PYTHON_FILES = $(call files_named,*.py)
SHELL_FILES = $(shell grep -rlE '^.!/(usr/)?bin/(env )?(ba)?sh' $(SOURCE_FOLDERS) --exclude-dir=seeds)
# Another architecture's sources do not compile against this one's headers.
TIDY_FILES := $(filter %.c,$(filter-out arch/%,$(C_FILES)) $(filter arch/registers/$(ARCH).c,$(C_FILES)))
TIDY_RUNS := $(addprefix tidy/,$(TIDY_FILES))
# How far the analyzer explores each function. Its own default, 225000, takes seven times as long.
ANALYZER_NODES ?= 20000

.PHONY: lint lint-layers lint-format lint-tidy lint-shell lint-python format $(TIDY_RUNS)

lint: lint-layers lint-format lint-shell lint-python lint-tidy

lint-layers: $(BUILD)/supervisor-alone
	@echo layers
	@$(PYTHON) tools/dev/layers.py tools/dev/layers.txt

lint-format:
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES)

format:
	@clang-format -i $(C_FILES)

lint-tidy: $(TIDY_RUNS)

$(TIDY_RUNS): tidy/%:
	@echo clang-tidy $*
	@clang-tidy --quiet $* -- $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

lint-shell:
	shellcheck --external-sources $(SHELL_FILES)

lint-python:
	@echo flake8, mypy
	@$(PYTHON) -m flake8 $(PYTHON_FILES)
	@$(PYTHON) -m mypy --strict --cache-dir $(BUILD)/mypy $(filter-out tests/e2e/%,$(PYTHON_FILES))
