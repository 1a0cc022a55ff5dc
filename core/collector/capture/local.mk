core_libcore_a_SOURCES += \
	core/collector/capture/clock.c \
	core/collector/capture/clock.h \
	core/collector/capture/collector.c \
	core/collector/capture/collector.h \
	core/collector/capture/command.c \
	core/collector/capture/command.h \
	core/collector/capture/decode.c \
	core/collector/capture/descriptors.c \
	core/collector/capture/descriptors.h \
	core/collector/capture/environment.c \
	core/collector/capture/environment.h \
	core/collector/capture/expected.c \
	core/collector/capture/merge.c \
	core/collector/capture/peers.c \
	core/collector/capture/procfs.c \
	core/collector/capture/replay.c \
	core/collector/capture/requests.c \
	core/collector/capture/run.h \
	core/collector/capture/shared.c \
	core/collector/capture/signals.c \
	core/collector/capture/signals.h \
	core/collector/capture/supervisor.c
