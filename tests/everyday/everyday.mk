# The jobs of docs/recipes.md, with real tools: see tests/README.md.

# Where tests/everyday/install has put the tools. The test's user must be able to read it.
EVERYDAY ?= /opt/everyday
NEW_GIT ?= $(EVERYDAY)/git/bin/git

.PHONY: test-everyday

test-everyday: all test-programs
	$(if $(wildcard $(NEW_GIT)),,$(error There is no $(NEW_GIT): run tests/everyday/install $(EVERYDAY)))
	@STILE_BUILD=$(abspath $(BUILD)) STILE_TEST_ALL_TOOLS=1 STILE_TEST_NEW_GIT=$(NEW_GIT) \
		STILE_TEST_PATH=$(EVERYDAY)/bin $(PYTHON) -m pytest -q --timeout=300 \
		$(wildcard tests/e2e/test_everyday*.py) $(PYTEST_FLAGS)
