pkginclude_HEADERS = \
	core/include/memscope/align.h \
	core/include/memscope/annotate.h \
	core/include/memscope/caller.h \
	core/include/memscope/csv.h \
	core/include/memscope/curve.h \
	core/include/memscope/event.h \
	core/include/memscope/holders.h \
	core/include/memscope/plugin.h \
	core/include/memscope/probe.h \
	core/include/memscope/shards.h \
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

noinst_HEADERS = \
	core/wire/byte_reader.h \
	core/wire/holders.h \
	core/wire/layout.h \
	core/wire/protocol.h \
	core/wire/seccomp.h \
	core/wire/settings.h \
	core/wire/stack_format.h \
	core/wire/utf8.h

# All of the collector but main(), so that unit tests can link it.
noinst_LIBRARIES += core/libcore.a
core_libcore_a_SOURCES = core/collector/config/pipeline.h core/collector/symbols/symbols.h
core_libcore_a_CPPFLAGS = $(CORE_CPPFLAGS) $(INIH_CFLAGS) $(YAML_CFLAGS) $(JANSSON_CFLAGS) \
	$(XXHASH_CFLAGS) $(DW_CFLAGS) $(ZSTD_CFLAGS)

# Plugins call into the executable, so all of the archive goes in and is exported.
CORE_LINK_FLAGS = -rdynamic -Wl,--whole-archive,core/libcore.a,--no-whole-archive
CORE_LIBS = core/libcore.a $(INIH_LIBS) $(YAML_LIBS) $(JANSSON_LIBS) $(DW_LIBS) $(ZSTD_LIBS) -ldl -lm

include core/collector/ledger/local.mk
include core/collector/bus/local.mk
include core/collector/capture/local.mk
include core/collector/cli/local.mk
include core/collector/compare/local.mk
include core/collector/config/local.mk
include core/collector/control/local.mk
include core/collector/host/local.mk
include core/collector/report/local.mk
include core/collector/symbols/local.mk
include core/collector/util/local.mk
include core/probe/local.mk
include core/probe/unwind/local.mk
