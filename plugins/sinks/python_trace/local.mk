plugin_PROGRAMS += lib/memscope/python_trace.so
lib_memscope_python_trace_so_SOURCES = plugins/sinks/python_trace/python_trace.c
lib_memscope_python_trace_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_python_trace_so_LDADD = $(SINK_LIBRARY)
