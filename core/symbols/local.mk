core_libcore_a_SOURCES += \
	core/symbols/code.c core/symbols/code.h \
	core/symbols/debug.c core/symbols/debug.h \
	core/symbols/image.c core/symbols/image.h \
	core/symbols/file.c core/symbols/file.h \
	core/symbols/functions.c core/symbols/functions.h \
	core/symbols/names.c core/symbols/names.h \
	core/symbols/symbols.c
