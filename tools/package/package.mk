# Installing and packaging: see docs/install.md.

PREFIX ?= /usr/local
# Not every shell expands the ~ of PREFIX=~/.local.
override PREFIX := $(if $(filter ~/%,$(PREFIX)),$(HOME)$(patsubst ~/%,/%,$(PREFIX)),$(PREFIX))
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/stile
BASH_COMPLETION_DIR ?= $(DATADIR)/bash-completion/completions
ZSH_COMPLETION_DIR ?= $(DATADIR)/zsh/site-functions

# Where the man pages, the completions and the packages are made. They lie directly in the build
# folder, so that its owner can still remove what `sudo make install` has left there.
GENERATED ?= $(BUILD)
FROM_TABLES := $(addprefix $(GENERATED)/,stile.1 stile-settings.5 stile.bash _stile)

# Everything that is installed, for both install and uninstall. Each line is
#     $(call $(1),MODE,FOLDER,FILES[,NEW NAME])
# A library, its header and its pkg-config file each take one more.
define installed_files
$(call $(1),755,$(BINDIR),$(BUILD)/stile)
$(call $(1),644,$(MANDIR)/man1,$(GENERATED)/stile.1)
$(call $(1),644,$(MANDIR)/man5,$(GENERATED)/stile-settings.5)
$(call $(1),644,$(BASH_COMPLETION_DIR),$(GENERATED)/stile.bash,stile)
$(call $(1),644,$(ZSH_COMPLETION_DIR),$(GENERATED)/_stile)
$(call $(1),644,$(DATADIR)/stile,$(wildcard docs/*.schema.json))
$(call $(1),644,$(DOCDIR),README.md LICENSE)
$(call $(1),644,$(DOCDIR)/docs,$(wildcard docs/*.md docs/*.json docs/*.png docs/*.svg))
$(call $(1),644,$(DOCDIR)/docs/examples,$(wildcard docs/examples/*.*))
endef
# Folders that are stile's alone, the deepest first.
own_folders = "$(DESTDIR)$(DOCDIR)/docs/examples" "$(DESTDIR)$(DOCDIR)/docs" \
	"$(DESTDIR)$(DOCDIR)" "$(DESTDIR)$(DATADIR)/stile"

install_files = $(if $(3),install -D -m $(1) $(if $(4),$(3) "$(DESTDIR)$(2)/$(4)",-t "$(DESTDIR)$(2)" $(3)))
remove_files = rm -f $(foreach name,$(or $(4),$(notdir $(3))),"$(DESTDIR)$(2)/$(name)")
# The source is not installed, so a link into it becomes its path. $(1) leads from the page to the top.
source_folders := arch|bench|policy|supervisor|tests|tools|Makefile|\.ci
unlink_sources = s,\[([^]]*)\]\($(1)(($(source_folders))(/[^)\#]*)?)(\#[^)]*)?\),\1 (`\2` in the source),g
srt_link = "$(DESTDIR)$(BINDIR)/srt"
srt_is_ours = [ "$$(readlink $(srt_link))" = stile ]

.PHONY: install install-srt uninstall deb test-install

install: $(BUILD)/stile $(FROM_TABLES)
	$(call installed_files,install_files)
	sed -Ei '$(call unlink_sources,)' "$(DESTDIR)$(DOCDIR)/README.md"
	cd "$(DESTDIR)$(DOCDIR)" && sed -Ei '$(call unlink_sources,\.\./)' $(wildcard docs/*.md)

# Anthropic's own srt may be there, and is never replaced or removed.
install-srt: install
	$(srt_is_ours) || ln -sT stile $(srt_link)

uninstall:
	$(call installed_files,remove_files)
	if $(srt_is_ours); then rm $(srt_link); fi
	for folder in $(own_folders); do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder" || exit; done

deb: $(BUILD)/stile $(FROM_TABLES) library
	rm -rf $(GENERATED)/deb
	$(MAKE) --no-print-directory -o $(BUILD)/stile install DESTDIR=$(abspath $(GENERATED))/deb/stile \
		PREFIX=/usr ZSH_COMPLETION_DIR=/usr/share/zsh/vendor-completions
	CC='$(CC)' tools/package/deb $(GENERATED)/deb $(GENERATED) \
		"$$(sed -n 's/^version\t//p' $(GENERATED)/help.tsv)"

test-install: all test-programs
	@STILE_TEST_INSTALL=1 $(run_tests) --e2e -n0 tests/e2e/test_install.py $(PYTEST_FLAGS)

release_seconds = $${SOURCE_DATE_EPOCH:-$$(git log -1 --format=%ct 2>/dev/null || date +%s)}

$(GENERATED)/help.tsv: $(BUILD)/stile tools/package/package.mk
	@mkdir -p $(@D) && rm -f $@
	$(TARGET_RUNNER) $(abspath $<) --help-as-data >$@
	date --utc --date="@$(release_seconds)" +date%t%F >>$@

fill_in = rm -f $@ && awk -f tools/package/table.awk -f $(filter %.awk,$(1)) $(GENERATED)/help.tsv \
	$(filter-out %.awk,$(1)) >$@
$(FROM_TABLES): $(GENERATED)/help.tsv $(wildcard tools/package/*.awk)

$(GENERATED)/stile.1 $(GENERATED)/stile-settings.5: $(GENERATED)/%: docs/man/%.in
	$(call fill_in,tools/package/man.awk $<)

$(GENERATED)/stile.bash: tools/package/completion.bash
	$(call fill_in,tools/package/bash.awk $<)

$(GENERATED)/_stile: tools/package/completion.zsh
	$(call fill_in,tools/package/zsh.awk $<)
