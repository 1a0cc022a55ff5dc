plugin_PROGRAMS += lib/memscope/torch.so lib/memscope/torch-probe.so
lib_memscope_torch_so_SOURCES = plugins/sources/torch/torch.c
lib_memscope_torch_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_torch_probe_so_SOURCES = \
	plugins/common/sources/late_unwinder.c \
	plugins/sources/torch/allocators.c \
	plugins/sources/torch/backward.c \
	plugins/sources/torch/devices.c \
	plugins/sources/torch/devices.h \
	plugins/sources/torch/libtorch.h \
	plugins/sources/torch/observer.c \
	plugins/sources/torch/observer.h \
	plugins/sources/torch/operators.c \
	plugins/sources/torch/schemas.c \
	plugins/sources/torch/schemas.h \
	plugins/sources/torch/streams.c \
	plugins/sources/torch/tensors.c \
	plugins/sources/torch/tensors.h
lib_memscope_torch_probe_so_CPPFLAGS = $(AM_CPPFLAGS) -DASCEND_SOURCE='"torch"'
# PyTorch's exceptions pass through the hooks.
lib_memscope_torch_probe_so_CFLAGS = $(AM_CFLAGS) -fexceptions
lib_memscope_torch_probe_so_LDFLAGS = $(PROBE_LINK_FLAGS)
lib_memscope_torch_probe_so_LDADD = $(ASCEND_RUNTIME) $(PROBE_RUNTIME) -ldl
