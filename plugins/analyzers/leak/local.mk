plugin_PROGRAMS += lib/memscope/leak.so
lib_memscope_leak_so_SOURCES = \
	plugins/analyzers/leak/cohorts.c \
	plugins/analyzers/leak/cohorts.h \
	plugins/analyzers/leak/leak.c \
	plugins/analyzers/leak/leak.h \
	plugins/analyzers/leak/marks.c \
	plugins/analyzers/leak/report.c \
	plugins/analyzers/leak/resident.c \
	plugins/analyzers/leak/retention.c \
	plugins/analyzers/leak/retention.h \
	plugins/analyzers/leak/verdict.c
lib_memscope_leak_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_leak_so_LDADD = $(ANALYZER_LIBRARY)
