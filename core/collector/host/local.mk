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
	core/collector/host/state.h \
	core/collector/host/heartbeat.h
