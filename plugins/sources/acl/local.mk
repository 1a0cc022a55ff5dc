plugin_PROGRAMS += lib/memscope/acl.so lib/memscope/acl-probe.so

lib_memscope_acl_so_SOURCES = \
	plugins/sources/acl/acl.c \
	plugins/common/sources/cann_names.c \
	plugins/common/sources/cann_names.h \
	plugins/common/sources/labels.h \
	plugins/sources/acl/protocol.h
lib_memscope_acl_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

lib_memscope_acl_probe_so_SOURCES = \
	plugins/sources/acl/blocks.c \
	plugins/sources/acl/copies.c \
	plugins/sources/acl/mappings.c \
	plugins/common/sources/cann_names.c \
	plugins/sources/acl/probe.h \
	plugins/sources/acl/requests.c \
	plugins/sources/acl/totals.c
lib_memscope_acl_probe_so_CPPFLAGS = $(AM_CPPFLAGS) -DASCEND_SOURCE='"acl"'
lib_memscope_acl_probe_so_LDFLAGS = $(PROBE_LINK_FLAGS)
lib_memscope_acl_probe_so_LDADD = $(ASCEND_RUNTIME) $(PROBE_RUNTIME) -ldl
