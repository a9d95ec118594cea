# The long modes of the race and load tests, and the weakened build that the races must beat.

RACE_TRIES ?= 1000000
WEAKENED := $(BUILD)/tests/weakened/stile
WEAKENED_CALLS := table_find change_apply call_install_fd call_owns_its_fds route_find syscall

.PHONY: test-races test-load

test-programs: $(WEAKENED)

$(WEAKENED): $(BUILD)/tests/weakened/wrappers.o $(MAIN_OBJECTS) $(LIBRARIES)
	$(CC) $(ALL_LDFLAGS) $(WEAKENED_CALLS:%=-Wl,--wrap=%) -o $@ $^ $(LIBS)

# One test at a time: a race needs a core for each side.
test-races: all test-programs
	@STILE_TEST_RACE_TRIES=$(RACE_TRIES) $(run_tests) --e2e -n0 tests/e2e/test_races.py $(PYTEST_FLAGS)

LOAD_TESTS := load caps deny_delete git_caps npm_package protected_tools python relay_caps relay_end relay_idle result sessions undo_caps

test-load: all test-programs
	@STILE_TEST_FULL_LOAD=1 $(run_tests) --e2e -n0 $(LOAD_TESTS:%=tests/e2e/test_%.py) $(PYTEST_FLAGS)
