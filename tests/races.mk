# The long modes of the race and load tests, and the weakened build that the races must beat.

RACE_TRIES ?= 1000000
WEAKENED := $(BUILD)/tests/weakened/stile
WEAKENED_CALLS := table_find change_apply call_install_fd call_owns_its_fds route_find syscall

.PHONY: test-races test-load

test-programs: $(WEAKENED)

$(WEAKENED): $(BUILD)/tests/weakened/wrappers.o $(TOOL_OBJECTS) $(BUILD)/libsupervisor.a \
		$(BUILD)/libstile-policy.a
	$(CC) $(ALL_LDFLAGS) $(WEAKENED_CALLS:%=-Wl,--wrap=%) -o $@ $^ $(LIBS)

# One test at a time: a race needs a core for each side.
test-races: all test-programs
	@STILE_TEST_RACE_TRIES=$(RACE_TRIES) $(run_tests) --e2e -n0 tests/e2e/test_races.py $(PYTEST_FLAGS)

test-load: all test-programs
	@STILE_TEST_FULL_LOAD=1 $(run_tests) --e2e -n0 tests/e2e/test_load.py \
		tests/e2e/test_protected_tools.py tests/e2e/test_git_caps.py tests/e2e/test_caps.py tests/e2e/test_deny_delete.py tests/e2e/test_relay_caps.py \
		tests/e2e/test_relay_end.py tests/e2e/test_relay_idle.py $(PYTEST_FLAGS)
