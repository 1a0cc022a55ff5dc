plugin_PROGRAMS += lib/memscope/leak.so
lib_memscope_leak_so_SOURCES = \
	plugins/analyzers/leak/amounts.c \
	plugins/analyzers/leak/capture_gaps.c \
	plugins/analyzers/leak/cohorts.c \
	plugins/analyzers/leak/evidence.h \
	plugins/analyzers/leak/findings.c \
	plugins/analyzers/leak/forecast.c \
	plugins/analyzers/leak/frames.c \
	plugins/analyzers/leak/holders.c \
	plugins/analyzers/leak/leak.c \
	plugins/analyzers/leak/leak.h \
	plugins/analyzers/leak/marks.c \
	plugins/analyzers/leak/peaks.c \
	plugins/analyzers/leak/phases.c \
	plugins/analyzers/leak/report.c \
	plugins/analyzers/leak/resident.c \
	plugins/analyzers/leak/resident.h \
	plugins/analyzers/leak/resident_report.c \
	plugins/analyzers/leak/retention.c \
	plugins/analyzers/leak/rows.c \
	plugins/analyzers/leak/setup.c \
	plugins/analyzers/leak/timeline.c \
	plugins/analyzers/leak/timeline.h \
	plugins/analyzers/leak/verdict.c \
	plugins/analyzers/leak/verdict.h \
	plugins/analyzers/leak/window.c
lib_memscope_leak_so_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
lib_memscope_leak_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_leak_so_LDADD = $(ANALYZER_LIBRARY) $(JANSSON_LIBS)
