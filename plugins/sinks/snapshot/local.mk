plugin_PROGRAMS += lib/memscope/snapshot.so
lib_memscope_snapshot_so_SOURCES = \
	plugins/common/ranges.c \
	plugins/sinks/snapshot/history.c \
	plugins/sinks/snapshot/history.h \
	plugins/sinks/snapshot/journal.c \
	plugins/sinks/snapshot/journal.h \
	plugins/sinks/snapshot/pickler.c \
	plugins/sinks/snapshot/pickler.h \
	plugins/sinks/snapshot/snapshot.c \
	plugins/sinks/snapshot/trace.c \
	plugins/sinks/snapshot/trace.h
lib_memscope_snapshot_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_snapshot_so_LDADD = $(SINK_LIBRARY)
