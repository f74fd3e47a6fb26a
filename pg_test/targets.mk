.PHONY: stage-release

# Built before the tests start, so that the build does not count against a test's time limit.
stage-release: setup
	@pg_test/upgrade/stage-release.sh >/dev/null

pytest: stage-release
