core_libcore_a_SOURCES += \
	core/control/configure.c \
	core/control/configure.h \
	core/control/control.c \
	core/control/control.h
