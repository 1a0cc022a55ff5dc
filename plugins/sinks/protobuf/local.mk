plugin_PROGRAMS += lib/memscope/protobuf.so
lib_memscope_protobuf_so_SOURCES = \
	plugins/sinks/protobuf/batch.c \
	plugins/sinks/protobuf/batch.h \
	plugins/sinks/protobuf/define.c \
	plugins/sinks/protobuf/define.h \
	plugins/sinks/protobuf/encoder.c \
	plugins/sinks/protobuf/encoder.h \
	plugins/sinks/protobuf/protobuf.c \
	plugins/sinks/protobuf/recorder.c \
	plugins/sinks/protobuf/recorder.h \
	plugins/sinks/protobuf/writer.c \
	plugins/sinks/protobuf/writer.h
lib_memscope_protobuf_so_CPPFLAGS = $(AM_CPPFLAGS) $(SCHEMA_CPPFLAGS)
lib_memscope_protobuf_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_protobuf_so_LDADD = $(SINK_LIBRARY) proto/libschema.a $(PROTOBUF_C_LIBS) $(ZSTD_LIBS)
