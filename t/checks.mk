# The checks beyond `make check`. See doc/checks.md.

EXTRA_DIST += t/long

include t/aarch64/local.mk

# AddressSanitizer's runtime must be the first library in a process, so no probe can have it.
COLLECTOR_PLUGINS = $(filter-out %-probe.so lib/memscope/lib%,$(plugin_PROGRAMS))
COLLECTOR_SIDE = $(bin_PROGRAMS) $(COLLECTOR_PLUGINS) $(UNIT_TESTS) $(FUZZ_TARGETS) fuzz/tap \
	t/bench/encode
$(COLLECTOR_SIDE): AM_CFLAGS += $(COLLECTOR_CFLAGS)
if ADDRESS_SANITIZER
bin_memscope_SOURCES += t/asan_fork.c
endif

.PHONY: collector
collector: $(BUILT_SOURCES)
	$(MAKE) $(COLLECTOR_PLUGINS) $(FUZZ_TARGETS)

# $(call variant,FOLDER,OPTIONS) configures another build inside this one, once.
variant = test -f $(1)/Makefile || \
	{ $(MKDIR_P) $(1) && cd $(1) && $(abs_srcdir)/configure --quiet $(2); }
SANITIZED_CFLAGS = -g -O1 -fno-omit-frame-pointer -fsanitize=undefined -fno-sanitize-recover=all
LONG_PYTEST = MEMSCOPE_BUILD=$(abs_builddir) PYTHONPATH=$(abs_srcdir)/t/e2e \
	PYTHONDONTWRITEBYTECODE=1 $(PYTEST) -qs -p no:cacheprovider $(srcdir)/t/long

# Any process leaves its report in this folder. ASan keeps the fatal signals from core/collector/host/guard.c,
# and also logs UBSan's abort, as gcc's UBSan ignores log_path beside ASan.
REPORTS = $(abs_builddir)/sanitized/reports
SANITIZER_OPTIONS = \
	ASAN_OPTIONS=log_path=$(REPORTS)/asan:detect_leaks=1:handle_abort=2:handle_segv=2:handle_sigbus=2:handle_sigfpe=2:handle_sigill=2:verify_asan_link_order=0 \
	UBSAN_OPTIONS=log_path=$(REPORTS)/ubsan:abort_on_error=1:print_stacktrace=1

# The brief one leaves out the manual's examples and the clicks on the page, which are slow.
SLOW_TESTS = manual_examples page_moments
check-sanitized-brief: LEFT_OUT = $(SLOW_TESTS:%=--ignore-glob=*/test_%.py)

.PHONY: check-sanitized check-sanitized-brief
check-sanitized check-sanitized-brief:
	@$(call variant,sanitized,CC='$(CC)' CXX='$(CXX)' CFLAGS='$(SANITIZED_CFLAGS)' \
		CXXFLAGS='$(SANITIZED_CFLAGS)' COLLECTOR_CFLAGS=-fsanitize=address)
	@rm -rf $(REPORTS) && mkdir $(REPORTS)
	$(SANITIZER_OPTIONS) PYTEST_ADDOPTS="-m 'not unsanitized' $(LEFT_OUT) $$PYTEST_ADDOPTS" \
		$(MAKE) -C sanitized check; status=$$?; ! grep -r '' $(REPORTS) -h && exit $$status

CLANG = clang
FUZZ_SECONDS = 600
FUZZ_CHECKS = $(addprefix check-fuzz-,description ring recording csv sqlite snapshot channel)

.PHONY: fuzzers check-fuzz $(FUZZ_CHECKS)
fuzzers:
	@$(call variant,fuzzing,CC='$(CLANG)' CFLAGS='$(SANITIZED_CFLAGS)' \
		COLLECTOR_CFLAGS='-fsanitize=address -fsanitize=fuzzer-no-link')
	$(MAKE) -C fuzzing FUZZ_ENGINE=-fsanitize=fuzzer collector
check-fuzz: $(FUZZ_CHECKS)
$(FUZZ_CHECKS): check-fuzz-%: programs fuzzers
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(LONG_PYTEST)/test_fuzz.py::test_fuzz[$*]

.PHONY: check-long
check-long: check-aarch64 check-fit check-flat check-fuzz check-leaks check-peaks check-sanitized \
	check-soak check-packages check-fresh-root

.PHONY: check-leaks
check-leaks: programs
	LEAK_LONG=1 $(LONG_PYTEST)/test_leaks.py $(srcdir)/t/long/test_leak_edits.py \
		$(srcdir)/t/e2e/test_leak_rates.py

.PHONY: check-peaks
check-peaks: programs
	$(LONG_PYTEST)/test_peak_edits.py $(srcdir)/t/long/test_host_edits.py

.PHONY: check-fit
check-fit: programs
	$(LONG_PYTEST)/test_fit_models.py

.PHONY: check-flat
check-flat: programs
	$(LONG_PYTEST)/test_flat.py

.PHONY: check-soak
check-soak: programs
	$(LONG_PYTEST)/test_soak.py

# The ring's unit test, under ThreadSanitizer.
.PHONY: check-threads
check-threads:
	@$(call variant,threads,CC='$(CC)' CFLAGS='-g -O1 -fsanitize=thread')
	$(MAKE) -C threads t/unit/ring
	threads/t/unit/ring

distclean-local:
	rm -rf fuzzing sanitized threads
