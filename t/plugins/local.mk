check_PROGRAMS += t/plugins/scripted.so
t_plugins_scripted_so_SOURCES = t/plugins/scripted.c
t_plugins_scripted_so_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
t_plugins_scripted_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
t_plugins_scripted_so_LDADD = $(JANSSON_LIBS)

check_PROGRAMS += t/plugins/knobs.so
t_plugins_knobs_so_SOURCES = t/plugins/knobs.c
t_plugins_knobs_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
check_PROGRAMS += t/plugins/full_disk.so
t_plugins_full_disk_so_SOURCES = t/plugins/full_disk.c
t_plugins_full_disk_so_LDFLAGS = -shared

check_PROGRAMS += t/plugins/faulty.so t/plugins/tally.so
t_plugins_faulty_so_SOURCES = t/plugins/faulty.c
t_plugins_faulty_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
t_plugins_tally_so_SOURCES = t/plugins/tally.c
t_plugins_tally_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

check_PROGRAMS += t/plugins/slow_disk.so
t_plugins_slow_disk_so_SOURCES = t/plugins/slow_disk.c
t_plugins_slow_disk_so_LDFLAGS = -shared

check_PROGRAMS += t/plugins/events.so
t_plugins_events_so_SOURCES = t/plugins/events.c
t_plugins_events_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

check_PROGRAMS += t/plugins/refreshing.so
t_plugins_refreshing_so_SOURCES = t/plugins/refreshing.c
t_plugins_refreshing_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)

check_PROGRAMS += t/plugins/many_cores.so
t_plugins_many_cores_so_SOURCES = t/plugins/many_cores.c
t_plugins_many_cores_so_LDFLAGS = -shared
