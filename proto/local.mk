dist_pkgdata_DATA += proto/recording.proto

SCHEMA_CPPFLAGS = -I$(srcdir)/proto -I$(builddir)/proto $(PROTOBUF_C_CFLAGS) $(ZSTD_CFLAGS)

noinst_LIBRARIES += proto/libschema.a
proto_libschema_a_SOURCES = proto/format.h
nodist_proto_libschema_a_SOURCES = proto/recording.pb-c.c proto/recording.pb-c.h
proto_libschema_a_CPPFLAGS = $(SCHEMA_CPPFLAGS)

BUILT_SOURCES += $(nodist_proto_libschema_a_SOURCES)
CLEANFILES += $(nodist_proto_libschema_a_SOURCES)

proto/recording.pb-c.c: proto/recording.proto
	$(AM_V_GEN)$(MKDIR_P) proto && \
		$(PROTOC_C) --c_out=proto -I$(srcdir)/proto $(srcdir)/proto/recording.proto
proto/recording.pb-c.h: proto/recording.pb-c.c
	@:
