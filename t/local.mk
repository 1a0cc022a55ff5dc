EXTRA_DIST += t/cases t/e2e t/plugins/impatient.c t/programs/odd_acl.c t/programs/stacks

include t/bench/local.mk
include t/checks.mk
include t/fuzz/local.mk
include t/package/local.mk
include t/plugins/local.mk
include t/programs/host/local.mk
include t/sim/atb/local.mk
include t/sim/local.mk
include t/unit/local.mk

# TESTFLAGS goes to pytest: make check TESTFLAGS='-k leak'
check-local: $(check_PROGRAMS)
	@set -e; for test in $(UNIT_TESTS); do echo "$$test"; ./$$test; done
	MEMSCOPE_BUILD=$(abs_builddir) PYTHONDONTWRITEBYTECODE=1 \
		$(PYTEST) -q -rs -p no:cacheprovider $(srcdir)/t/e2e $(TESTFLAGS)

check_PROGRAMS += t/programs/host/confined
t_programs_host_confined_SOURCES = t/programs/host/confined.c
