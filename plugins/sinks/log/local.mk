plugin_PROGRAMS += lib/memscope/log.so
lib_memscope_log_so_SOURCES = plugins/sinks/log/log.c
lib_memscope_log_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_log_so_LDADD = $(SINK_LIBRARY)
