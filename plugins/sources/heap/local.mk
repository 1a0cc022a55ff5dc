plugin_PROGRAMS += lib/memscope/heap.so lib/memscope/heap-probe.so
lib_memscope_heap_so_SOURCES = \
	plugins/common/ranges.c \
	plugins/sources/heap/heap.c \
	plugins/sources/heap/protocol.h
lib_memscope_heap_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_heap_probe_so_SOURCES = \
	plugins/sources/heap/address_set.c \
	plugins/sources/heap/address_set.h \
	plugins/sources/heap/countdown.h \
	plugins/sources/heap/malloc.c \
	plugins/sources/heap/mmap.c \
	plugins/sources/heap/python.c \
	plugins/sources/heap/sampler.c \
	plugins/sources/heap/sampler.h
lib_memscope_heap_probe_so_CFLAGS = $(AM_CFLAGS) -fno-plt
lib_memscope_heap_probe_so_LDFLAGS = $(PROBE_LINK_FLAGS)
lib_memscope_heap_probe_so_LDADD = $(PROBE_RUNTIME) -ldl
