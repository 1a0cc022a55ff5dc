plugin_PROGRAMS += lib/memscope/watch.so
lib_memscope_watch_so_SOURCES = \
	plugins/analyzers/watch/files.c \
	plugins/analyzers/watch/files.h \
	plugins/analyzers/watch/watch.c
lib_memscope_watch_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
