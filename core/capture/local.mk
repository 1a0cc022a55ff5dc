core_libcore_a_SOURCES += \
	core/capture/clock.c \
	core/capture/clock.h \
	core/capture/collector.c \
	core/capture/collector.h \
	core/capture/decode.c \
	core/capture/descriptors.c \
	core/capture/descriptors.h \
	core/capture/environment.c \
	core/capture/environment.h \
	core/capture/expected.c \
	core/capture/merge.c \
	core/capture/peers.c \
	core/capture/procfs.c \
	core/capture/protocol.h \
	core/capture/replay.c \
	core/capture/requests.c \
	core/capture/run.h \
	core/capture/settings.h \
	core/capture/shared.c \
	core/capture/signals.c \
	core/capture/signals.h \
	core/capture/supervisor.c
