core_libcore_a_SOURCES += \
	core/collector/ledger/blocks.c \
	core/collector/ledger/calls.c \
	core/collector/ledger/devices.c \
	core/collector/ledger/fold.c \
	core/collector/ledger/fold.h \
	core/collector/ledger/intern.c \
	core/collector/ledger/intern.h \
	core/collector/ledger/lead.c \
	core/collector/ledger/ledger.h \
	core/collector/ledger/lines.c \
	core/collector/ledger/lines.h \
	core/collector/ledger/main_pool.c \
	core/collector/ledger/pools.c \
	core/collector/ledger/process.c \
	core/collector/ledger/purposes.c \
	core/collector/ledger/restate.c \
	core/collector/ledger/segments.c \
	core/collector/ledger/sites.c \
	core/collector/ledger/step_ends.c \
	core/collector/ledger/step_ends.h \
	core/collector/ledger/table.c \
	core/collector/ledger/table.h \
	core/collector/ledger/unmapped.c
