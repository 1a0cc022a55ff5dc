core_libcore_a_SOURCES += \
	core/bus/bus.c \
	core/bus/bus.h
