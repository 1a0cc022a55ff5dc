core_libcore_a_SOURCES += \
	core/collector/host/backlog.c \
	core/collector/host/calls.c \
	core/collector/host/findings.c \
	core/collector/host/folder.c \
	core/collector/host/folder.h \
	core/collector/host/guard.c \
	core/collector/host/folder_move.c \
	core/collector/host/host.c \
	core/collector/host/host.h \
	core/collector/host/intake.c \
	core/collector/host/intern.c \
	core/collector/host/intern.h \
	core/collector/host/ledger.c \
	core/collector/host/process.c \
	core/collector/host/progress.c \
	core/collector/host/restate.c \
	core/collector/host/vitals.h
