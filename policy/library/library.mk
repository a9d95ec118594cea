# policy/ as a library for other programs: see docs/library.md.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)

LIBRARY := $(BUILD)/library
# Raise the number when a program built against the last release would break.
LIBRARY_SONAME := libstile-policy.so.0
LIBRARY_FILES := $(LIBRARY)/libstile-policy.a $(LIBRARY)/$(LIBRARY_SONAME)
LIBRARY_HEADERS := policy/policy.h policy/relay.h
library_version = $(shell sed -n 's/.*define STILE_VERSION "\(.*\)"/\1/p' policy/base/version.h)

.PHONY: library install-library uninstall-library

all library: $(LIBRARY_FILES)
install: install-library
uninstall: uninstall-library

# The same objects go into stile, where the linker takes the indirection out again.
$(POLICY_OBJECTS) $(BASE_OBJECTS): ALL_CFLAGS += -fPIC -fno-semantic-interposition
$(POLICY_OBJECTS) $(BASE_OBJECTS): policy/library/library.mk

$(LIBRARY)/exports: $(LIBRARY_HEADERS)
	@mkdir -p $(@D)
	sed -n 's/^[a-z][^(]*[ *]\(policy_[a-z_]*\)(.*/\1/p' $^ >$@

# What the headers' functions need, as one object in which every other name is local.
$(LIBRARY)/stile-policy.o: $(BUILD)/libpolicy.a $(BUILD)/libbase.a $(LIBRARY)/exports
	$(CC) -r -nostdlib $$(sed 's/^/-Wl,-u,/' $(LIBRARY)/exports) -o $@ $(filter %.a,$^)
	$(OBJCOPY) --keep-global-symbols=$(LIBRARY)/exports $@

$(LIBRARY)/libstile-policy.a: $(LIBRARY)/stile-policy.o

$(LIBRARY)/$(LIBRARY_SONAME): $(LIBRARY)/stile-policy.o
	$(CC) -shared -Wl,-soname,$(LIBRARY_SONAME),--exclude-libs,ALL \
		$(filter-out -pie,$(ALL_LDFLAGS)) -o $@ $<

# $(call install_library,DESTDIR,LIBDIR,INCLUDEDIR)
define install_library
install -D -m 644 -t "$(1)$(2)" $(LIBRARY_FILES)
ln -sf $(LIBRARY_SONAME) "$(1)$(2)/libstile-policy.so"
install -D -m 644 -t "$(1)$(3)/stile" policy/policy.h
install -D -m 644 -t "$(1)$(3)/stile/policy" policy/relay.h
sed 's|@LIBDIR@|$(2)|; s|@INCLUDEDIR@|$(3)|; s|@VERSION@|$(library_version)|; /^[a-z]*=/s/ /\\ /g' \
	policy/library/stile-policy.pc.in | \
	install -D -m 644 /dev/stdin "$(1)$(2)/pkgconfig/stile-policy.pc"
endef

install-library: $(LIBRARY_FILES)
	$(call install_library,$(DESTDIR),$(LIBDIR),$(INCLUDEDIR))

uninstall-library:
	rm -f $(foreach name,$(notdir $(LIBRARY_FILES)) libstile-policy.so pkgconfig/stile-policy.pc, \
		"$(DESTDIR)$(LIBDIR)/$(name)")
	rm -f "$(DESTDIR)$(INCLUDEDIR)/stile/policy.h" "$(DESTDIR)$(INCLUDEDIR)/stile/policy/relay.h"
	for folder in "$(DESTDIR)$(INCLUDEDIR)/stile/policy" "$(DESTDIR)$(INCLUDEDIR)/stile"; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder" || exit; done

# For tests/e2e/test_library.py: the manual's example, built against an installed copy alone.
LIBRARY_STAGE := $(abspath $(LIBRARY))/stage
staged_flags = $$(PKG_CONFIG_LIBDIR=$(LIBRARY_STAGE)/lib/pkgconfig pkg-config $(1) stile-policy)
build_example = $(CC) -std=c11 -pedantic $(WARNINGS) $(CFLAGS) $(LDFLAGS) -o $@ $< \
	$(call staged_flags,--cflags)

test-programs: $(LIBRARY)/example-shared $(LIBRARY)/example-static

$(LIBRARY)/example.c: docs/library.md $(LIBRARY_FILES) policy/library/stile-policy.pc.in
	$(call install_library,,$(LIBRARY_STAGE)/lib,$(LIBRARY_STAGE)/include)
	sed -n '/^#include <stile/,/^}/p' $< >$@

$(LIBRARY)/example-shared: $(LIBRARY)/example.c
	$(build_example) $(call staged_flags,--libs) -Wl,-rpath,$(LIBRARY_STAGE)/lib

$(LIBRARY)/example-static: $(LIBRARY)/example.c
	$(build_example) -Wl,-Bstatic $(call staged_flags,--static --libs) -Wl,-Bdynamic
