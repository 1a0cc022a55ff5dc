core_libcore_a_SOURCES += \
	core/collector/symbols/code.c core/collector/symbols/code.h \
	core/collector/symbols/debug.c core/collector/symbols/debug.h \
	core/collector/symbols/image.c core/collector/symbols/image.h \
	core/collector/symbols/file.c core/collector/symbols/file.h \
	core/collector/symbols/functions.c core/collector/symbols/functions.h \
	core/collector/symbols/names.c core/collector/symbols/names.h \
	core/collector/symbols/symbols.c
