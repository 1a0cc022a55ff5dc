plugin_PROGRAMS += lib/memscope/replay.so
lib_memscope_replay_so_SOURCES = \
	plugins/common/sources/cann_names.c \
	plugins/sources/replay/attributes.c \
	plugins/sources/replay/cell.c \
	plugins/sources/replay/cell.h \
	plugins/sources/replay/csv.c \
	plugins/sources/replay/dictionary.c \
	plugins/sources/replay/dictionary.h \
	plugins/sources/replay/draft.h \
	plugins/sources/replay/dump.c \
	plugins/sources/replay/dump.h \
	plugins/sources/replay/files.c \
	plugins/sources/replay/files.h \
	plugins/sources/replay/frames.c \
	plugins/sources/replay/input.h \
	plugins/sources/replay/job.c \
	plugins/sources/replay/layout.c \
	plugins/sources/replay/recording.c \
	plugins/sources/replay/replay.c \
	plugins/sources/replay/row.c \
	plugins/sources/replay/sqlite.c \
	plugins/sources/replay/unpack.c \
	plugins/sources/replay/unpack.h
lib_memscope_replay_so_CPPFLAGS = $(AM_CPPFLAGS) $(SCHEMA_CPPFLAGS) $(JANSSON_CFLAGS) \
	$(SQLITE_CFLAGS) $(XXHASH_CFLAGS)
lib_memscope_replay_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_replay_so_LDADD = proto/libschema.a $(PROTOBUF_C_LIBS) $(ZSTD_LIBS) $(JANSSON_LIBS) \
	$(SQLITE_LIBS)
