# No plugin, but the library that the probes for Ascend share.
ASCEND_RUNTIME = lib/memscope/libmemscope-ascend.so

plugin_PROGRAMS += lib/memscope/libmemscope-ascend.so
lib_memscope_libmemscope_ascend_so_SOURCES = \
	plugins/common/sources/probing.h \
	plugins/sources/ascend/access.c \
	plugins/sources/ascend/ascend.h \
	plugins/sources/ascend/caching.c \
	plugins/sources/ascend/caching.h \
	plugins/sources/ascend/device.c \
	plugins/sources/ascend/hook.c \
	plugins/sources/ascend/hook.h \
	plugins/sources/ascend/read.c \
	plugins/sources/ascend/shared.c
lib_memscope_libmemscope_ascend_so_LDFLAGS = $(PROBE_LINK_FLAGS) -Wl,-soname,$(@F)
lib_memscope_libmemscope_ascend_so_LDADD = $(PROBE_RUNTIME) -ldl
