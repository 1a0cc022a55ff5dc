plugin_PROGRAMS += lib/memscope/resident.so
lib_memscope_resident_so_SOURCES = \
	plugins/common/resident_parts.h \
	plugins/sources/resident/divide.c \
	plugins/sources/resident/measure.c \
	plugins/sources/resident/measure.h \
	plugins/sources/resident/resident.c
# It stays loaded, as its thread may outlast it.
lib_memscope_resident_so_LDFLAGS = $(PLUGIN_LINK_FLAGS) -Wl,-z,nodelete -pthread
