EXTRA_DIST += t/abi1 $(addprefix t/package/,fresh-root from-source test_wheel.py)

.PHONY: check-packages check-fresh-root check-wheel check-wheel-brief

# The clone and the archive hold what is committed.
check-packages: distcheck check-wheel
	$(srcdir)/t/package/from-source $(distdir).tar.gz $(if $(wildcard $(srcdir)/.git),$(srcdir))

# It needs root or sudo. FRESH_ROOT chooses among the four runs: FRESH_ROOT='root:demo user:check'
check-fresh-root: dist
	$(srcdir)/t/package/fresh-root $(distdir).tar.gz $(FRESH_ROOT)

# $(call test_wheels,MACHINES,OPTIONS). The simulated NPU is built for the wheel's glibc too.
test_wheels = $(foreach machine,$(1),$(MAKE) -C wheel/$(machine) CFLAGS=-g t/programs/demo_train &&) \
	MEMSCOPE_BUILD=$(abs_builddir) PYTHONPATH=$(abs_srcdir)/t/e2e PYTHONDONTWRITEBYTECODE=1 \
	$(PYTEST) -q -rs -p no:cacheprovider $(srcdir)/t/package/test_wheel.py $(2) $(TESTFLAGS)
THIS_MACHINE := $(shell uname -m)

check-wheel: wheel
	$(srcdir)/t/aarch64/make-sysroot $(AARCH64_SYSROOT)
	+$(call test_wheels,$(WHEELS:wheel-%=%))
check-wheel-brief: wheel-$(THIS_MACHINE)
	+$(call test_wheels,$(THIS_MACHINE),-k $(THIS_MACHINE))
