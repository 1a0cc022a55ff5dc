# What the sinks share. Each takes only the objects that it uses.
SINK_LIBRARY = plugins/common/libsinks.a
noinst_LIBRARIES += plugins/common/libsinks.a
plugins_common_libsinks_a_SOURCES = \
	plugins/common/buffer.c plugins/common/buffer.h \
	plugins/common/dump.c plugins/common/dump.h \
	plugins/common/dump_blocks.c \
	plugins/common/dump_cells.c plugins/common/dump_cells.h \
	plugins/common/dump_findings.c \
	plugins/common/dump_row.h \
	plugins/common/finding_text.c plugins/common/finding_text.h \
	plugins/common/spool.c plugins/common/spool.h \
	plugins/common/text_cache.c plugins/common/text_cache.h

# What the analyzers share.
ANALYZER_LIBRARY = plugins/common/libanalyzers.a
noinst_LIBRARIES += plugins/common/libanalyzers.a
plugins_common_libanalyzers_a_SOURCES = \
	plugins/common/analysis.h \
	plugins/common/capacity.c plugins/common/capacity.h \
	plugins/common/cohorts.c plugins/common/cohorts.h \
	plugins/common/retention.c plugins/common/retention.h \
	plugins/common/segments.c plugins/common/segments.h \
	plugins/common/trend.c plugins/common/trend.h \
	plugins/common/verdict.c
