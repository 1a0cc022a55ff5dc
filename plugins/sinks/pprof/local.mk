plugin_PROGRAMS += lib/memscope/pprof.so
lib_memscope_pprof_so_SOURCES = \
	plugins/sinks/pprof/pprof.c \
	plugins/sinks/pprof/profile.c \
	plugins/sinks/pprof/profile.h
nodist_lib_memscope_pprof_so_SOURCES = proto/pprof.pb-c.c proto/pprof.pb-c.h
lib_memscope_pprof_so_CPPFLAGS = $(AM_CPPFLAGS) $(SCHEMA_CPPFLAGS) $(ZLIB_CFLAGS)
lib_memscope_pprof_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_pprof_so_LDADD = $(PROTOBUF_C_LIBS) $(ZLIB_LIBS)

EXTRA_DIST += plugins/sinks/pprof/pprof.proto
BUILT_SOURCES += $(nodist_lib_memscope_pprof_so_SOURCES)
CLEANFILES += $(nodist_lib_memscope_pprof_so_SOURCES)

proto/pprof.pb-c.c: plugins/sinks/pprof/pprof.proto
	$(AM_V_GEN)$(MKDIR_P) proto && $(PROTOC_C) --c_out=proto -I$(srcdir)/plugins/sinks/pprof \
		$(srcdir)/plugins/sinks/pprof/pprof.proto
proto/pprof.pb-c.h: proto/pprof.pb-c.c
	@:
