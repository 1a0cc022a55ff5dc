plugin_PROGRAMS += lib/memscope/oom.so
lib_memscope_oom_so_SOURCES = \
	plugins/analyzers/oom/causes.c \
	plugins/analyzers/oom/diagnose.c \
	plugins/analyzers/oom/evidence.c \
	plugins/analyzers/oom/holders.c \
	plugins/analyzers/oom/kept_by.c \
	plugins/analyzers/oom/kv_cache.c \
	plugins/analyzers/oom/layout.c \
	plugins/analyzers/oom/lists.c \
	plugins/analyzers/oom/moment.c \
	plugins/analyzers/oom/oom.c \
	plugins/analyzers/oom/oom.h \
	plugins/analyzers/oom/passes.c \
	plugins/analyzers/oom/unseen.c
lib_memscope_oom_so_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
lib_memscope_oom_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_oom_so_LDADD = $(ANALYZER_LIBRARY) $(JANSSON_LIBS)
