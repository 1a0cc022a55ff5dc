core_libcore_a_SOURCES += core/util/map.c core/util/memory.c core/util/text.c core/util/util.h
