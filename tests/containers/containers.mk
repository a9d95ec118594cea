# `make test-containers`: stile in real containers and on a real cluster. See tests/README.md.

PODMAN ?= podman
# The image to build on. The default is made here with mmdebstrap, and needs no image registry.
BASE_IMAGE ?= localhost/stile-test-base
IMAGE_CFLAGS ?= -O2

build_image = $(PODMAN) build --quiet --layers --network host
container_tests = STILE_BUILD=$(abspath $(BUILD)) PODMAN='$(PODMAN)' $(PYTHON) -m pytest -q \
	--timeout=1800

.PHONY: test-containers test-podman test-kubernetes test-workflow base-image stile-image test-images

test-containers: test-workflow test-podman test-kubernetes

test-workflow:
	actionlint tools/containers/example/workflow.yml

test-podman: test-images test-programs
	@$(container_tests) tests/containers/test_podman.py $(PYTEST_FLAGS)

test-kubernetes: test-images
	@mkdir -p $(BUILD) && rm -f $(BUILD)/images.tar
	$(PODMAN) save --quiet --multi-image-archive --output $(BUILD)/images.tar \
		localhost/stile-test-pause localhost/stile-test-suites
	@tests/containers/cluster $(BUILD)/images.tar \
		env $(container_tests) tests/containers/test_kubernetes.py $(PYTEST_FLAGS)

base-image:
ifeq ($(BASE_IMAGE),localhost/stile-test-base)
	$(PODMAN) image exists $(BASE_IMAGE) || { mkdir -p $(BUILD) && \
		mmdebstrap --quiet --variant=minbase bookworm $(BUILD)/base.tar && \
		$(PODMAN) import --quiet $(BUILD)/base.tar $(BASE_IMAGE) && rm $(BUILD)/base.tar; }
endif

stile-image: base-image
	$(build_image) -f tools/containers/Containerfile -t localhost/stile-test \
		--build-arg BASE=$(BASE_IMAGE) --build-arg CFLAGS='$(IMAGE_CFLAGS)' .

test-images: stile-image
	$(build_image) -t localhost/stile-test-example --build-arg STILE=localhost/stile-test \
		tools/containers/example
	for stage in pause suites tools; do \
		$(build_image) -t localhost/stile-test-$$stage --target $$stage \
			--build-arg BASE=$(BASE_IMAGE) tests/containers || exit; done
