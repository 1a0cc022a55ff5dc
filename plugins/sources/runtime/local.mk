plugin_PROGRAMS += lib/memscope/runtime.so lib/memscope/runtime-probe.so

lib_memscope_runtime_so_SOURCES = \
	plugins/sources/runtime/runtime.c
lib_memscope_runtime_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

lib_memscope_runtime_probe_so_SOURCES = \
	plugins/sources/runtime/copies.c \
	plugins/sources/runtime/kernels.c \
	plugins/sources/runtime/kernels.h \
	plugins/sources/runtime/launches.c
lib_memscope_runtime_probe_so_CPPFLAGS = $(AM_CPPFLAGS) -DASCEND_SOURCE='"runtime"'
lib_memscope_runtime_probe_so_LDFLAGS = $(PROBE_LINK_FLAGS)
lib_memscope_runtime_probe_so_LDADD = $(ASCEND_RUNTIME) $(PROBE_RUNTIME) -ldl
