pkginclude_HEADERS = \
	core/include/memscope/annotate.h \
	core/include/memscope/event.h \
	core/include/memscope/plugin.h \
	core/include/memscope/probe.h \
	core/include/memscope/types.h \
	core/include/memscope/util.h \
	core/include/memscope/watch.h

# Its paths are relative, so that an install can be moved.
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = lib/pkgconfig/memscope.pc
EXTRA_DIST += core/memscope.pc.in
CLEANFILES += $(pkgconfig_DATA)
PC_FOLDERS = prefix includedir plugindir exampledir pkgdatadir
pc_folder = -e "s|[@]$(1)[@]|$$(realpath -sm --relative-to='$(pkgconfigdir)' '$($(1))')|"
lib/pkgconfig/memscope.pc: core/memscope.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed -e 's|[@]VERSION[@]|$(VERSION)|' \
		$(foreach name,$(PC_FOLDERS),$(call pc_folder,$(name))) $< >$@

# All of the collector but main(), so that unit tests can link it.
noinst_LIBRARIES += core/libcore.a
core_libcore_a_SOURCES = core/config/pipeline.h core/symbols/symbols.h
core_libcore_a_CPPFLAGS = $(CORE_CPPFLAGS) $(INIH_CFLAGS) $(YAML_CFLAGS) $(JANSSON_CFLAGS) \
	$(XXHASH_CFLAGS) $(DW_CFLAGS)

# Plugins call into the executable, so all of the archive goes in and is exported.
CORE_LINK_FLAGS = -rdynamic -Wl,--whole-archive,core/libcore.a,--no-whole-archive
CORE_LIBS = core/libcore.a $(INIH_LIBS) $(YAML_LIBS) $(JANSSON_LIBS) $(DW_LIBS) -ldl -lm

include core/blocks/local.mk
include core/bus/local.mk
include core/capture/local.mk
include core/cli/local.mk
include core/compare/local.mk
include core/config/local.mk
include core/control/local.mk
include core/host/local.mk
include core/probe/local.mk
include core/report/local.mk
include core/symbols/local.mk
include core/unwind/local.mk
include core/util/local.mk
