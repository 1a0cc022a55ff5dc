core_libcore_a_SOURCES += \
	core/collector/util/align.c \
	core/collector/util/curve.c \
	core/collector/util/hash.c \
	core/collector/util/map.c \
	core/collector/util/memory.c \
	core/collector/util/sorted.c \
	core/collector/util/text.c \
	core/collector/util/util.h
