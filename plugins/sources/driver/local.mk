plugin_PROGRAMS += lib/memscope/driver.so lib/memscope/driver-probe.so

# All that turns bytes into runs of kernels. It needs only <memscope/util.h>.
DRIVER_JOIN_FILES = \
	plugins/sources/driver/clock.c \
	plugins/sources/driver/clock.h \
	plugins/sources/driver/join.c \
	plugins/sources/driver/join.h \
	plugins/sources/driver/log.c \
	plugins/sources/driver/log.h \
	plugins/sources/driver/protocol.h

lib_memscope_driver_so_SOURCES = plugins/sources/driver/driver.c $(DRIVER_JOIN_FILES)
lib_memscope_driver_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

lib_memscope_driver_probe_so_SOURCES = \
	plugins/sources/driver/channel.c \
	plugins/sources/driver/channel.h \
	plugins/sources/driver/hooks.c
lib_memscope_driver_probe_so_LDFLAGS = $(PROBE_LINK_FLAGS)
lib_memscope_driver_probe_so_LDADD = $(ASCEND_RUNTIME) $(PROBE_RUNTIME) -ldl
