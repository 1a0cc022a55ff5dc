core_libcore_a_SOURCES += \
	core/host/backlog.c \
	core/host/calls.c \
	core/host/findings.c \
	core/host/folder.c \
	core/host/folder.h \
	core/host/guard.c \
	core/host/folder_move.c \
	core/host/host.c \
	core/host/host.h \
	core/host/intake.c \
	core/host/intern.c \
	core/host/intern.h \
	core/host/ledger.c \
	core/host/process.c \
	core/host/progress.c \
	core/host/restate.c \
	core/host/vitals.h
