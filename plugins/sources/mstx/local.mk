plugin_PROGRAMS += lib/memscope/mstx.so lib/memscope/libascend_kernel_hook.so

lib_memscope_mstx_so_SOURCES = \
	plugins/sources/mstx/domain.h \
	plugins/sources/mstx/frameworks.c \
	plugins/sources/mstx/frameworks.h \
	plugins/sources/mstx/mstx.c \
	plugins/sources/mstx/plain.c \
	plugins/sources/mstx/protocol.h \
	plugins/sources/mstx/workspace.c
lib_memscope_mstx_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

lib_memscope_libascend_kernel_hook_so_SOURCES = \
	plugins/sources/mstx/atb_guard.c \
	plugins/sources/mstx/inject.c \
	plugins/sources/mstx/mindspore.c \
	plugins/sources/mstx/pools.c \
	plugins/sources/mstx/probe.h \
	plugins/sources/mstx/profiler.c \
	plugins/sources/mstx/profiler.h
lib_memscope_libascend_kernel_hook_so_LDFLAGS = $(PROBE_LINK_FLAGS)
lib_memscope_libascend_kernel_hook_so_LDADD = $(ASCEND_RUNTIME) $(PROBE_RUNTIME) -ldl
