# `make test-hosts`: the end-to-end tests under imitations of other hosts. See docs/hosts.md.

HOSTS ?= ptrace wsl2 docker docker-on-wsl2 linux-5.19 linux-6.1 linux-6.8 linux-6.12 \
	rhel-9 rhel-9-false-6
HOST_RUNS := $(addprefix test-host-,$(HOSTS))

host_ptrace := STILE_TEST_FLAGS='--backend ptrace'
host_wsl2 := STILE_TEST_WRAPPER='with_listener bind'
host_docker := STILE_TEST_WRAPPER='without_getfd'
host_docker-on-wsl2 := STILE_TEST_WRAPPER='with_listener bind without_getfd'
host_rhel-9 := STILE_TEST_WRAPPER='with_old_listener with_landlock 5'
host_rhel-9-false-6 := STILE_TEST_WRAPPER='with_old_listener with_landlock 6-without-signals'
host_variables = $(or $(host_$(1)),$(if $(filter linux-%,$(1)),\
	STILE_TEST_FLAGS='--assume-kernel $(1:linux-%=%)',$(error no such host: $(1))))

.PHONY: test-hosts $(HOST_RUNS)

test-hosts: $(HOST_RUNS)

$(HOST_RUNS): test-host-%: all test-programs
	@echo "== $*"
	@$(call host_variables,$*) $(run_tests) --e2e $(PYTEST_FLAGS)
