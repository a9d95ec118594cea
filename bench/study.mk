# `make study`, and installing the replay harness: see docs/latency.md and docs/harness.md.

STUDY_FLAGS ?=
HARNESS := $(BUILD)/bench/bin/replay
RIVAL := $(BUILD)/bench/hyperscan.so
HARNESS_HEADERS := evaluator.h precedence.h
HARNESS_EXAMPLE = $(DATADIR)/stile/naive.c

.PHONY: study study-quick study-run study-docs install-harness uninstall-harness

# It has a build of its own, so that objects left by a debugging build are never what is timed.
study:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/published study-run \
		STUDY_FLAGS='--output $(BUILD)/study $(STUDY_FLAGS)'

study-quick:
	@$(MAKE) --no-print-directory study-run STUDY_FLAGS='--draft --scale 0.1 --repeats 3 $(STUDY_FLAGS)'

study-run: $(BUILD)/stile $(HARNESS) $(RIVAL)
	@$(PYTHON) -B -m bench.study --build $(BUILD) $(STUDY_FLAGS)

study-docs:
	@$(PYTHON) -B -m bench.study --redraw

# It is built for this processor, as its database is. Nothing that is installed depends on it.
$(RIVAL): bench/rival/hyperscan.c $(addprefix bench/replay/,$(HARNESS_HEADERS)) $(BUILD)/libbase.a
	@pkg-config --exists libhs || \
		{ echo "Hyperscan or Vectorscan is missing: run tools/bootstrap install study" >&2; exit 1; }
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) $(CFLAGS) -O3 -march=native -shared -fPIC \
		-Wl,--exclude-libs,ALL -o $@ $< $(BUILD)/libbase.a $$(pkg-config --libs libhs)

all: $(HARNESS)
install: install-harness
uninstall-library: uninstall-harness

# $(call install_harness_sources,HEADERS' FOLDER,EXAMPLE)
define install_harness_sources
for name in $(HARNESS_HEADERS); do \
	sed -E 's,^(.include ")(bench/replay|policy)/,\1,' bench/replay/$$name | \
	install -D -m 644 /dev/stdin "$(1)/$$name" || exit; done
sed -E 's,"bench/replay/(.*)",<stile/\1>,' bench/replay/naive.c | \
	install -D -m 644 /dev/stdin "$(2)"
endef

install-harness: $(HARNESS) install-library
	install -D -m 755 $(HARNESS) "$(DESTDIR)$(BINDIR)/stile-harness"
	$(call install_harness_sources,$(DESTDIR)$(INCLUDEDIR)/stile,$(DESTDIR)$(HARNESS_EXAMPLE))

uninstall-harness:
	rm -f "$(DESTDIR)$(BINDIR)/stile-harness" "$(DESTDIR)$(HARNESS_EXAMPLE)" \
		$(foreach name,$(HARNESS_HEADERS),"$(DESTDIR)$(INCLUDEDIR)/stile/$(name)")

# For tests/e2e/test_library.py: the example evaluator, built against an installed copy alone.
test-programs: $(LIBRARY)/naive.so

$(LIBRARY)/naive.so: bench/replay/naive.c $(addprefix bench/replay/,$(HARNESS_HEADERS)) $(LIBRARY)/example.c
	$(call install_harness_sources,$(LIBRARY_STAGE)/include/stile,$(LIBRARY)/naive.c)
	$(CC) -D_GNU_SOURCE $(WARNINGS) -O1 -shared -fPIC -o $@ $(LIBRARY)/naive.c $(call staged_flags,--cflags)
