plugin_PROGRAMS += lib/memscope/replay.so
lib_memscope_replay_so_SOURCES = \
	plugins/common/sources/reader_limits.h \
	plugins/sources/replay/dictionary.c \
	plugins/sources/replay/dictionary.h \
	plugins/sources/replay/replay.c \
	plugins/sources/replay/unpack.c \
	plugins/sources/replay/unpack.h
lib_memscope_replay_so_CPPFLAGS = $(AM_CPPFLAGS) $(SCHEMA_CPPFLAGS)
lib_memscope_replay_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_replay_so_LDADD = proto/libschema.a $(PROTOBUF_C_LIBS) $(ZSTD_LIBS)
