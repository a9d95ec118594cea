# `make` builds build/stile. The README lists the other targets.

BUILD ?= build
CFLAGS ?= -O2 -g
# For a cross build: what runs the target's programs on this machine, such as qemu-aarch64.
TARGET_RUNNER ?=
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wimplicit-fallthrough -Wno-missing-field-initializers $(if $(WERROR),-Werror)
# Level 3 needs gcc 12; with an older one, glibc warns about it in every file.
FORTIFY_LEVEL := $(shell $(CC) -O2 -Werror -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -include features.h \
	-E -x c /dev/null >/dev/null 2>&1 && echo 3 || echo 2)
HARDENING ?= -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=$(FORTIFY_LEVEL) -fstack-protector-strong \
	-fstack-clash-protection
ALL_CPPFLAGS := -D_GNU_SOURCE -I. -Iarch/$(ARCH) $(CPPFLAGS)
ALL_CFLAGS := -std=gnu11 -pthread -fPIE $(WARNINGS) $(HARDENING) $(CFLAGS)
ALL_LDFLAGS := -pthread -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(CFLAGS) $(LDFLAGS)

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/%.o,$(1))

GENERATOR_OBJECTS := $(call objects,$(call sources,supervisor/filter/generator))
BASE_OBJECTS := $(call objects,$(call sources,policy/base))
POLICY_OBJECTS := $(filter-out $(BASE_OBJECTS),$(call objects,$(call sources,policy)))
SUPERVISOR_OBJECTS := $(filter-out $(GENERATOR_OBJECTS),$(call objects,$(call sources,supervisor) arch/registers/$(ARCH).c))
MAIN_OBJECTS := $(call objects,$(call sources,tools/main))
TOOL_OBJECTS := $(filter-out $(MAIN_OBJECTS),$(call objects,$(call sources,tools)))

# Each library uses only those after it.
SUPERVISOR_LIBRARIES := $(BUILD)/libsupervisor.a $(BUILD)/libpolicy.a $(BUILD)/libbase.a
LIBRARIES := $(BUILD)/libtools.a $(SUPERVISOR_LIBRARIES)

.PHONY: all clean
.DELETE_ON_ERROR:

all: $(BUILD)/stile

$(BUILD)/stile: $(MAIN_OBJECTS) $(LIBRARIES)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/libbase.a: $(BASE_OBJECTS)
$(BUILD)/libpolicy.a: $(POLICY_OBJECTS)
$(BUILD)/libtools.a: $(TOOL_OBJECTS)
$(BUILD)/libsupervisor.a: $(SUPERVISOR_OBJECTS) $(BUILD)/filter-programs.o
$(BUILD)/%.a:
	@mkdir -p $(@D)
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/policy/presets/table.o: $(wildcard policy/presets/*.json)
$(BUILD)/policy/rules/credential_list.o: policy/rules/credentials.json
$(BUILD)/tools/log/page.o: tools/log/page.html

# libseccomp takes milliseconds to compile the filter, so it does so here and not in every run.
$(BUILD)/filter-generator: $(GENERATOR_OBJECTS) $(BUILD)/libbase.a
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lseccomp

# libseccomp leaks when it merges rules, which would stop a sanitized build here.
$(BUILD)/filter-programs.c: $(BUILD)/filter-generator
	ASAN_OPTIONS=detect_leaks=0 $(TARGET_RUNNER) $< >$@

$(BUILD)/filter-programs.o: $(BUILD)/filter-programs.c
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<

# Never run. It shows that all of the supervisor links without any code of the tools.
$(BUILD)/supervisor-alone: $(SUPERVISOR_LIBRARIES)
	$(CC) $(ALL_LDFLAGS) -Wl,--defsym=main=run_command -o $@ \
		-Wl,--whole-archive $< -Wl,--no-whole-archive $(filter-out $<,$^) $(LIBS)

clean:
	rm -rf $(BUILD)

include tests/tests.mk tests/suites/suites.mk tests/races.mk tests/hosts.mk tools/dev/lint.mk bench/bench.mk
include tests/everyday/everyday.mk tests/vm/vm.mk tests/containers/containers.mk tools/package/package.mk
include policy/library/library.mk bench/study.mk tools/npm/npm.mk

-include $(shell find $(BUILD) -path $(BUILD)/vm -prune -o -name '*.d' -print 2>/dev/null)
