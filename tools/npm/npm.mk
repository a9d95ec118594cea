# The npm package: see docs/javascript.md. `tools/bootstrap install lint` fills node_modules.

.PHONY: npm-package lint-javascript test-srt

npm-package:
	@mkdir -p $(BUILD)
	npm pack --silent --pack-destination $(BUILD) ./tools/npm

lint: lint-javascript

lint-javascript:
	@echo eslint, tsc
	@node_modules/.bin/eslint --config tools/npm/eslint.config.js tools/npm tests/npm
	@node_modules/.bin/tsc --project tools/npm

test-srt: all test-programs
	$(if $(SRT),,$(error Name the folder that was given to npm install --prefix, as SRT=FOLDER))
	@STILE_TEST_SRT=$(abspath $(SRT)) $(run_tests) --e2e -n0 tests/e2e/test_npm_package.py -k outcomes
