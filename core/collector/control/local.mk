core_libcore_a_SOURCES += \
	core/collector/control/configure.c \
	core/collector/control/configure.h \
	core/collector/control/control.c \
	core/collector/control/control.h
