EXTRA_DIST += t/fuzz/found

# The targets lie one folder down, as bin/memscope does, and so find the plugins.
FUZZ_TARGETS = fuzz/channel fuzz/description fuzz/replay fuzz/ring
check_PROGRAMS += $(FUZZ_TARGETS) fuzz/tap

# With libFuzzer linked before it, nothing is taken from this.
check_LIBRARIES += t/fuzz/libmain.a
t_fuzz_libmain_a_SOURCES = t/fuzz/main.c
t_fuzz_libmain_a_CPPFLAGS = $(CORE_CPPFLAGS)

FUZZ_FILES = t/fuzz/fuzz.c t/fuzz/fuzz.h
FUZZ_LINK_FLAGS = $(FUZZ_ENGINE) $(CORE_LINK_FLAGS) -Wl,--wrap=ms_host_guard
FUZZ_LIBS = t/fuzz/libmain.a $(CORE_LIBS)

fuzz_channel_SOURCES = t/fuzz/channel.c $(FUZZ_FILES) $(DRIVER_JOIN_FILES)
fuzz_channel_CPPFLAGS = $(CORE_CPPFLAGS)
fuzz_channel_LDFLAGS = $(FUZZ_LINK_FLAGS)
fuzz_channel_LDADD = $(FUZZ_LIBS)

fuzz_description_SOURCES = t/fuzz/description.c $(FUZZ_FILES)
fuzz_description_CPPFLAGS = $(CORE_CPPFLAGS)
fuzz_description_LDFLAGS = $(FUZZ_LINK_FLAGS) -Wl,--wrap=ms_plugin_load
fuzz_description_LDADD = $(FUZZ_LIBS)

fuzz_replay_SOURCES = t/fuzz/replay.c t/fuzz/mutate.c $(FUZZ_FILES)
fuzz_replay_CPPFLAGS = $(CORE_CPPFLAGS) $(ZSTD_CFLAGS)
fuzz_replay_LDFLAGS = $(FUZZ_LINK_FLAGS)
fuzz_replay_LDADD = $(FUZZ_LIBS) $(ZSTD_LIBS)

fuzz_ring_SOURCES = t/fuzz/ring.c t/fuzz/ring.h t/fuzz/mutate.c $(FUZZ_FILES)
fuzz_ring_CPPFLAGS = $(CORE_CPPFLAGS) $(DW_CFLAGS)
fuzz_ring_LDFLAGS = $(FUZZ_LINK_FLAGS) -Wl,--wrap=ms_image_of_module
fuzz_ring_LDADD = $(FUZZ_LIBS)

fuzz_tap_SOURCES = t/fuzz/tap.c t/fuzz/ring.h
fuzz_tap_CPPFLAGS = $(CORE_CPPFLAGS)
fuzz_tap_LDFLAGS = $(CORE_LINK_FLAGS) -Wl,--wrap=ms_decode
fuzz_tap_LDADD = $(bin_memscope_OBJECTS) $(CORE_LIBS)
fuzz_tap_DEPENDENCIES = $(bin_memscope_OBJECTS) core/libcore.a
