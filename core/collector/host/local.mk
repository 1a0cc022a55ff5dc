core_libcore_a_SOURCES += \
	core/collector/host/backlog.c \
	core/collector/host/backlog.h \
	core/collector/host/files.c \
	core/collector/host/files.h \
	core/collector/host/findings.c \
	core/collector/host/folder.c \
	core/collector/host/folder.h \
	core/collector/host/folder_move.c \
	core/collector/host/folding.c \
	core/collector/host/guard.c \
	core/collector/host/host.c \
	core/collector/host/host.h \
	core/collector/host/intake.c \
	core/collector/host/moment.c \
	core/collector/host/moment.h \
	core/collector/host/output.c \
	core/collector/host/progress.c \
	core/collector/host/readers.c \
	core/collector/host/reporting.c \
	core/collector/host/results.h \
	core/collector/host/shards/archive.c \
	core/collector/host/shards/archive.h \
	core/collector/host/shards/devices.c \
	core/collector/host/shards/file.c \
	core/collector/host/shards/findings.c \
	core/collector/host/shards/launcher.c \
	core/collector/host/shards/live.c \
	core/collector/host/shards/merge.c \
	core/collector/host/shards/processes.c \
	core/collector/host/shards/shards.h \
	core/collector/host/shards/split.c \
	core/collector/host/state.h \
	core/collector/host/heartbeat.h

# Any change of the code may change what saved results mean.
BUILT_SOURCES += core/collector/host/shards/checksum.h
CLEANFILES += core/collector/host/shards/checksum.h
core/collector/host/shards/checksum.h: $(sort $(filter core/% plugins/%,$(DIST_SOURCES) $(HEADERS)))
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cat $^ | sha256sum | \
		sed 's/\([0-9a-f]*\).*/#define MS_SOURCES_CHECKSUM "\1"/' >$@
