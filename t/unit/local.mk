UNIT_CPPFLAGS = $(CORE_CPPFLAGS) -I$(srcdir)/t/unit $(CUNIT_CFLAGS)
UNIT_LIBS = $(CORE_LIBS) $(CUNIT_LIBS)

check_PROGRAMS += $(UNIT_TESTS)

UNIT_TESTS += t/unit/align
t_unit_align_SOURCES = t/unit/align.c t/unit/unit.h
t_unit_align_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_align_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_align_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/blocks
t_unit_blocks_SOURCES = t/unit/blocks.c t/unit/pipeline.h
t_unit_blocks_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_blocks_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_blocks_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/buffer
t_unit_buffer_SOURCES = t/unit/buffer.c t/unit/unit.h
t_unit_buffer_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_buffer_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_buffer_LDADD = $(SINK_LIBRARY) $(UNIT_LIBS)

UNIT_TESTS += t/unit/bus
t_unit_bus_SOURCES = t/unit/bus.c t/unit/pipeline.h
t_unit_bus_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_bus_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_bus_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/description t/unit/options
t_unit_description_SOURCES = t/unit/description.c t/unit/unit.h
t_unit_description_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_description_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_description_LDADD = $(UNIT_LIBS)
t_unit_options_SOURCES = t/unit/options.c t/unit/unit.h
t_unit_options_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_options_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_options_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/limit
t_unit_limit_SOURCES = t/unit/limit.c t/unit/unit.h
t_unit_limit_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_limit_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_limit_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/ring
t_unit_ring_SOURCES = t/unit/ring.c t/unit/unit.h core/collector/capture/clock.c core/collector/capture/merge.c \
	core/probe/writer.c core/collector/util/memory.c core/collector/util/text.c
t_unit_ring_CPPFLAGS = $(UNIT_CPPFLAGS) $(XXHASH_CFLAGS)
t_unit_ring_LDADD = $(CUNIT_LIBS) -lm

UNIT_TESTS += t/unit/sampling
t_unit_sampling_SOURCES = t/unit/sampling.c t/unit/unit.h \
	plugins/sources/heap/address_set.c plugins/common/ranges.c
t_unit_sampling_CPPFLAGS = $(UNIT_CPPFLAGS) -I$(srcdir)/plugins/sources
t_unit_sampling_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_sampling_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/symbols
t_unit_symbols_SOURCES = t/unit/symbols.c t/unit/unit.h core/probe/unwind/memory.c core/probe/unwind/sent.c
t_unit_symbols_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_symbols_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_symbols_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/task_log
t_unit_task_log_SOURCES = t/unit/task_log.c t/unit/unit.h $(DRIVER_JOIN_FILES)
t_unit_task_log_CPPFLAGS = $(UNIT_CPPFLAGS) -I$(srcdir)/plugins/sources
t_unit_task_log_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_task_log_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/trend
t_unit_trend_SOURCES = t/unit/trend.c t/unit/unit.h
t_unit_trend_CPPFLAGS = $(UNIT_CPPFLAGS) -I$(srcdir)/plugins/common
t_unit_trend_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_trend_LDADD = $(ANALYZER_LIBRARY) $(UNIT_LIBS)

UNIT_TESTS += t/unit/resident
t_unit_resident_SOURCES = t/unit/resident.c t/unit/unit.h plugins/analyzers/leak/resident.c
t_unit_resident_CPPFLAGS = $(UNIT_CPPFLAGS) -I$(srcdir)/plugins
t_unit_resident_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_resident_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/util
t_unit_util_SOURCES = t/unit/util.c t/unit/pipeline.h
t_unit_util_CPPFLAGS = $(UNIT_CPPFLAGS)
t_unit_util_LDFLAGS = $(CORE_LINK_FLAGS)
t_unit_util_LDADD = $(UNIT_LIBS)

UNIT_TESTS += t/unit/allocator_model t/unit/growth
t_unit_allocator_model_SOURCES = t/unit/allocator_model.c t/unit/unit.h
t_unit_allocator_model_CPPFLAGS = $(UNIT_CPPFLAGS) -I$(srcdir)/plugins
t_unit_allocator_model_LDADD = $(ALLOCATOR_LIBRARY) $(UNIT_LIBS)
t_unit_growth_SOURCES = t/unit/growth.c t/unit/unit.h
t_unit_growth_CPPFLAGS = $(UNIT_CPPFLAGS) -I$(srcdir)/plugins
t_unit_growth_LDADD = $(ALLOCATOR_LIBRARY) $(UNIT_LIBS)
