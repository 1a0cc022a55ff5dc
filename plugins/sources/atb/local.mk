plugin_PROGRAMS += lib/memscope/atb.so lib/memscope/atb-probe.so

lib_memscope_atb_so_SOURCES = plugins/sources/atb/atb.c
lib_memscope_atb_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

lib_memscope_atb_probe_so_SOURCES = \
	plugins/common/sources/late_unwinder.c \
	plugins/sources/ascend/atb.h \
	plugins/sources/atb/calls.c \
	plugins/sources/atb/calls.h \
	plugins/sources/atb/hooks.c \
	plugins/sources/atb/tensors.c \
	plugins/sources/atb/tensors.h
# ATB's exceptions pass through the hooks, and must run their cleanups.
lib_memscope_atb_probe_so_CFLAGS = $(AM_CFLAGS) -fexceptions
lib_memscope_atb_probe_so_LDFLAGS = $(PROBE_LINK_FLAGS)
lib_memscope_atb_probe_so_LDADD = $(ASCEND_RUNTIME) $(PROBE_RUNTIME) -ldl
