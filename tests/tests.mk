# Building and running the tests: see tests/README.md.

PYTHON ?= /usr/bin/python3
# Passed on to pytest, such as PYTEST_FLAGS='-k rename'.
PYTEST_FLAGS ?=
FUZZ_SECONDS ?= 10
FUZZ_CC ?= clang

programs_of = $(patsubst %.c,$(BUILD)/%,$(sort $(wildcard $(1))))

UNIT_TESTS := $(call programs_of,tests/unit/test_*.c)
FUZZERS := $(call programs_of,tests/fuzz/*.c)
# Each fuzz target is also linked as a cmocka program, which runs its seeds without libFuzzer.
SEED_TESTS := $(FUZZERS:%=%.seeds)
CMOCKA_PROGRAMS := $(UNIT_TESTS) $(SEED_TESTS)
TEST_PROGRAMS := $(call programs_of,tests/programs/*.c)
TEST_LIBRARIES := $(BUILD)/libtest-support.a $(LIBRARIES)

SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# With gcc's shared runtimes, UBSan ignores log_path, which is how the tests collect reports.
SANITIZER_LDFLAGS := $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan)

.PHONY: test test-build test-programs test-unit test-e2e test-claude test-agents test-sanitized fuzz fuzz-run

run_tests = STILE_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/run.py

test: test-build
	@$(run_tests) --units $(CMOCKA_PROGRAMS) --e2e $(PYTEST_FLAGS)

test-unit: $(CMOCKA_PROGRAMS)
	@$(run_tests) --units $(CMOCKA_PROGRAMS)

test-e2e: all test-programs
	@$(run_tests) --e2e $(PYTEST_FLAGS)

# CLAUDE is the folder in which npm installed Claude Code and its SDK: see docs/claude-code.md.
test-claude: all test-programs
	$(if $(CLAUDE),,$(error Name the folder that was given to npm install --prefix, as CLAUDE=FOLDER))
	@STILE_BUILD=$(abspath $(BUILD)) STILE_TEST_CLAUDE=$(abspath $(CLAUDE)) $(PYTHON) -m pytest -q -rs \
		tests/e2e/test_claude_schema.py tests/e2e/test_claude_real.py $(PYTEST_FLAGS)

# AGENTS is such a folder too, with the packages that docs/agents.md names.
test-agents: all test-programs
	$(if $(AGENTS),,$(error Name the folder that was given to npm install --prefix, as AGENTS=FOLDER))
	@STILE_BUILD=$(abspath $(BUILD)) STILE_TEST_CLAUDE=$(abspath $(AGENTS)) $(PYTHON) -m pytest -q -rs \
		$(wildcard tests/e2e/test_agents_*.py) $(PYTEST_FLAGS)

test-build: all test-programs $(CMOCKA_PROGRAMS)

test-programs: $(TEST_PROGRAMS)

# _FORTIFY_SOURCE would send calls past the sanitizers' interceptors.
test-sanitized:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/sanitized HARDENING=-U_FORTIFY_SOURCE \
		CFLAGS='-O1 -g1 $(SANITIZERS)' LDFLAGS='$(SANITIZER_LDFLAGS)' test

$(BUILD)/libtest-support.a: $(call objects,$(call sources,tests/support))

$(UNIT_TESTS): %: %.o $(TEST_LIBRARIES)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

$(SEED_TESTS): %.seeds: %.o $(BUILD)/tests/fuzz/driver/seeds.o $(TEST_LIBRARIES)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) -lcmocka

# Its peers call OpenSSL directly.
$(BUILD)/tests/unit/test_tls: LIBS += -lssl -lcrypto

# These run inside the sandbox, where a sanitizer's own system calls would blur what is tested.
$(TEST_PROGRAMS): $(BUILD)/%: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 -pthread $(WARNINGS) -O1 -g -MMD -MP \
		$(if $(filter %_static,$@),-static) -o $@ $<

fuzz:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) HARDENING=-U_FORTIFY_SOURCE \
		CFLAGS='-O1 -g $(SANITIZERS) -fsanitize=fuzzer-no-link' fuzz-run

$(FUZZERS): %: %.o $(TEST_LIBRARIES)
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS)

FUZZ ?= $(notdir $(FUZZERS))
FUZZ_RUNS := $(addprefix fuzz-run-,$(FUZZ))
.PHONY: $(FUZZ_RUNS)

fuzz-run: $(FUZZ_RUNS)

$(FUZZ_RUNS): fuzz-run-%: $(BUILD)/tests/fuzz/%
	@mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=$<. $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$<.corpus $(wildcard tests/fuzz/seeds/$*)
