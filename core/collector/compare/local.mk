core_libcore_a_SOURCES += \
	core/collector/compare/calls.c \
	core/collector/compare/collect.c \
	core/collector/compare/compare.c \
	core/collector/compare/compare.h \
	core/collector/compare/join.c \
	core/collector/compare/show.c \
	core/collector/compare/sides.h
