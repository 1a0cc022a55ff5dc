plugin_PROGRAMS += lib/memscope/inefficiency.so
lib_memscope_inefficiency_so_SOURCES = \
	plugins/analyzers/inefficiency/accesses.c \
	plugins/analyzers/inefficiency/coverage.c \
	plugins/analyzers/inefficiency/edges.h \
	plugins/analyzers/inefficiency/flagged.c \
	plugins/analyzers/inefficiency/inefficiency.c \
	plugins/analyzers/inefficiency/inefficiency.h \
	plugins/analyzers/inefficiency/journal.c \
	plugins/analyzers/inefficiency/journal.h
lib_memscope_inefficiency_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_inefficiency_so_LDADD = $(ANALYZER_LIBRARY)
