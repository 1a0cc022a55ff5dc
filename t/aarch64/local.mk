# The whole product, built for aarch64 in aarch64/ and tested under QEMU. See doc/checks.md.

EXTRA_DIST += $(addprefix t/aarch64/,emulate emulated.py make-sysroot test_same_results.py)

MEMSCOPE_OPTIONAL ?= /opt/memscope-ci
AARCH64_SYSROOT = $(MEMSCOPE_OPTIONAL)/aarch64
AARCH64_CC = aarch64-linux-gnu-gcc
AARCH64_CXX = aarch64-linux-gnu-g++
AARCH64_PAGE_SIZES = 4096 65536
AARCH64_TESTS = aarch64 e2e
EMULATE = $(abs_srcdir)/t/aarch64/emulate $(AARCH64_SYSROOT)

.PHONY: aarch64 check-aarch64 check-aarch64-brief clean-aarch64

aarch64:
	$(srcdir)/t/aarch64/make-sysroot $(AARCH64_SYSROOT)
	@$(call variant,aarch64,--host=aarch64-linux-gnu \
		CC='$(AARCH64_CC) --sysroot=$(AARCH64_SYSROOT)' \
		CXX='$(AARCH64_CXX) --sysroot=$(AARCH64_SYSROOT)' \
		PKG_CONFIG='env PKG_CONFIG_SYSROOT_DIR=$(AARCH64_SYSROOT) $(PKG_CONFIG)' \
		PKG_CONFIG_LIBDIR=$(AARCH64_SYSROOT)/usr/lib/aarch64-linux-gnu/pkgconfig)
	$(MAKE) -C aarch64 WARNINGS='$(WARNINGS)' programs

check-aarch64-brief: AARCH64_TESTS = aarch64 \
	$(addprefix e2e/test_,$(addsuffix .py,ascend_acl atb native_stacks signals))

check-aarch64 check-aarch64-brief: programs aarch64
	@set -e; for size in $(AARCH64_PAGE_SIZES); do \
		echo "aarch64 with pages of $$size bytes"; export QEMU_PAGESIZE=$$size; \
		for test in $(UNIT_TESTS); do echo "$$test"; $(EMULATE) aarch64/$$test; done; \
		MEMSCOPE_BUILD=$(abs_builddir)/aarch64 MEMSCOPE_NATIVE_BUILD=$(abs_builddir) \
		MEMSCOPE_SYSROOT=$(AARCH64_SYSROOT) PYTHONDONTWRITEBYTECODE=1 \
		PYTHONPATH=$(abs_srcdir)/t/e2e:$(abs_srcdir)/t/aarch64 \
		$(EMULATE) $(PYTEST) -q -rfEs -p no:cacheprovider -p emulated \
			$(addprefix $(srcdir)/t/,$(AARCH64_TESTS)) $(TESTFLAGS); \
	done

clean-local: clean-aarch64
clean-aarch64:
	rm -rf aarch64
