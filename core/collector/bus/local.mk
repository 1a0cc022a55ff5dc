core_libcore_a_SOURCES += \
	core/collector/bus/bus.c \
	core/collector/bus/bus.h \
	core/collector/bus/instance.h
