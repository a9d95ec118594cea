# `make bench`: see docs/performance.md. BENCH_FLAGS=--help lists the options.

BENCH_FLAGS ?=
BENCH_RESULTS ?= $(BUILD)/bench/results/results.json
BENCH_PROGRAMS := $(BUILD)/bench/bin/calls $(BUILD)/bench/bin/bare $(BUILD)/bench/bin/replay

.PHONY: bench bench-programs bench-docs bench-publish bench-jobs bench-sessions compare

bench: $(BUILD)/stile bench-programs
	@$(PYTHON) -m bench --build $(BUILD) $(BENCH_FLAGS)

bench-jobs bench-sessions: bench-%: $(BUILD)/stile bench-programs
	@$(PYTHON) -m bench --build $(BUILD) --only $* $(BENCH_FLAGS)

compare: $(BUILD)/stile
	@$(PYTHON) -m bench.cases --build $(BUILD) $(BENCH_FLAGS)

bench-docs:
	@$(PYTHON) -m bench.publish $(BENCH_RESULTS)

# It has a build of its own, so that objects left by a debugging build are never what is timed.
bench-publish:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/published bench \
		BENCH_FLAGS='--for-publishing $(BENCH_FLAGS)'
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/published bench-docs

bench-programs test-programs: $(BENCH_PROGRAMS)

$(BUILD)/bench/bin/calls $(BUILD)/bench/bin/bare: $(BUILD)/bench/bin/%: $(BUILD)/bench/programs/%.o
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^

$(BUILD)/bench/bin/replay: $(call objects,$(call sources,bench/replay)) $(LIBRARIES)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^

$(BUILD)/tests/unit/test_policy_property: $(BUILD)/bench/replay/naive.o
