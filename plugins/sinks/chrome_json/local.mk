plugin_PROGRAMS += lib/memscope/chrome_json.so
lib_memscope_chrome_json_so_SOURCES = \
	plugins/sinks/chrome_json/chrome_json.c \
	plugins/sinks/chrome_json/counters.c \
	plugins/sinks/chrome_json/kernels.c \
	plugins/sinks/chrome_json/markers.c \
	plugins/sinks/chrome_json/slices.c \
	plugins/sinks/chrome_json/timeline.h \
	plugins/sinks/chrome_json/tracks.c
lib_memscope_chrome_json_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_chrome_json_so_LDADD = $(SINK_LIBRARY)
