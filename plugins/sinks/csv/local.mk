plugin_PROGRAMS += lib/memscope/csv.so
lib_memscope_csv_so_SOURCES = plugins/sinks/csv/csv.c
lib_memscope_csv_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_csv_so_LDADD = $(SINK_LIBRARY)
