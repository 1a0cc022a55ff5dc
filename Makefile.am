# One make for the whole tree. Each folder describes itself in a local.mk.
# The build tree is laid out as an install (bin/, lib/memscope/), so memscope runs from either.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/core/include
AM_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden -pthread $(WARNINGS)
AM_CXXFLAGS = -fPIC -pthread $(WARNINGS)
ARFLAGS = cr

# Only the core and its tests see more than the public headers.
PROBE_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/core
CORE_CPPFLAGS = $(PROBE_CPPFLAGS) -I$(srcdir)/core/collector

# Plugins and probes are plain shared objects, so they are linked as programs, without libtool.
PLUGIN_LINK_FLAGS = -shared
PROBE_RUNTIME = lib/memscope/libmemscope-probe.so
PROBE_LINK_FLAGS = -shared -Wl,-z,nodelete,-z,now,-z,defs -Wl,-rpath,'$$ORIGIN'

plugindir = $(pkglibdir)

bin_PROGRAMS =
plugin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
noinst_LIBRARIES =
dist_pkgdata_DATA =
check_LIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = bootstrap
UNIT_TESTS =

include conf/local.mk
include core/local.mk
include doc/local.mk
include proto/local.mk
include plugins/local.mk
include python/local.mk
include python/distribution/local.mk
include python/doctor/local.mk
include t/local.mk

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# The folders go too, unless they hold plugins or pipelines of the user's.
uninstall-hook:
	for folder in '$(pkglibdir)' '$(pkgincludedir)' '$(pkgdatadir)' '$(docdir)'; do \
		test ! -d "$(DESTDIR)$$folder" || find "$(DESTDIR)$$folder" -type d -empty -delete; \
	done

.PHONY: programs lint
programs: $(BUILT_SOURCES) $(LIBRARIES) $(PROGRAMS) $(EXTRA_PROGRAMS) $(check_PROGRAMS)

# All of the tree, or: make lint FILES='core/collector/cli t/unit/bus.c'
lint: $(BUILT_SOURCES)
	@$(srcdir)/.ci/lint $(FILES)
