core_libcore_a_SOURCES += \
	core/control/control.c \
	core/control/control.h
