core_libcore_a_SOURCES += \
	core/compare/align.c \
	core/compare/align.h \
	core/compare/calls.c \
	core/compare/collect.c \
	core/compare/compare.c \
	core/compare/compare.h \
	core/compare/join.c \
	core/compare/show.c \
	core/compare/sides.h
