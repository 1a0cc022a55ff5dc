plugin_PROGRAMS += lib/memscope/prometheus.so
lib_memscope_prometheus_so_SOURCES = \
	plugins/sinks/prometheus/metric.c \
	plugins/sinks/prometheus/metric.h \
	plugins/sinks/prometheus/prometheus.c
lib_memscope_prometheus_so_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
lib_memscope_prometheus_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_prometheus_so_LDADD = $(JANSSON_LIBS)
