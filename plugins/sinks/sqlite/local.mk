plugin_PROGRAMS += lib/memscope/sqlite.so
lib_memscope_sqlite_so_SOURCES = plugins/sinks/sqlite/sqlite.c
lib_memscope_sqlite_so_CPPFLAGS = $(AM_CPPFLAGS) $(SQLITE_CFLAGS)
lib_memscope_sqlite_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_sqlite_so_LDADD = $(SINK_LIBRARY) $(SQLITE_LIBS)
