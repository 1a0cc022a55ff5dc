plugin_PROGRAMS += lib/memscope/cache.so
lib_memscope_cache_so_SOURCES = \
	plugins/analyzers/cache/cache.c \
	plugins/analyzers/cache/cache.h \
	plugins/analyzers/cache/report.c
lib_memscope_cache_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
