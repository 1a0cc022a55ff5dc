plugin_PROGRAMS += lib/memscope/torch_snapshot.so
lib_memscope_torch_snapshot_so_SOURCES = \
	plugins/common/pickle_opcodes.h \
	plugins/common/ranges.c \
	plugins/common/ranges.h \
	plugins/sources/torch_snapshot/convert.c \
	plugins/sources/torch_snapshot/convert.h \
	plugins/sources/torch_snapshot/frames.c \
	plugins/sources/torch_snapshot/load.c \
	plugins/sources/torch_snapshot/play.c \
	plugins/sources/torch_snapshot/rounding.c \
	plugins/sources/torch_snapshot/snapshot.h \
	plugins/sources/torch_snapshot/start.c \
	plugins/sources/torch_snapshot/steps.c \
	plugins/sources/torch_snapshot/torch_snapshot.c \
	plugins/sources/torch_snapshot/unpickle.c \
	plugins/sources/torch_snapshot/unpickle.h \
	plugins/sources/torch_snapshot/values.c \
	plugins/sources/torch_snapshot/values.h
lib_memscope_torch_snapshot_so_CPPFLAGS = $(AM_CPPFLAGS) $(XXHASH_CFLAGS)
lib_memscope_torch_snapshot_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
