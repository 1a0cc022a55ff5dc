# What the sinks share. Each takes only the objects that it uses.
SINK_LIBRARY = plugins/common/libsinks.a
noinst_LIBRARIES += plugins/common/libsinks.a
plugins_common_libsinks_a_SOURCES = \
	plugins/common/sinks/buffer.c plugins/common/sinks/buffer.h \
	plugins/common/sinks/dump.c plugins/common/sinks/dump.h \
	plugins/common/sinks/dump_blocks.c \
	plugins/common/sinks/dump_cells.c plugins/common/sinks/dump_cells.h \
	plugins/common/sinks/dump_findings.c \
	plugins/common/sinks/dump_row.h \
	plugins/common/sinks/finding_text.c plugins/common/sinks/finding_text.h \
	plugins/common/sinks/map_entry.h \
	plugins/common/sinks/python_calls.c plugins/common/sinks/python_calls.h \
	plugins/common/sinks/spool.c plugins/common/sinks/spool.h \
	plugins/common/sinks/text_cache.c plugins/common/sinks/text_cache.h \
	plugins/common/thread.h

# What the analyzers share.
ANALYZER_LIBRARY = plugins/common/libanalyzers.a
noinst_LIBRARIES += plugins/common/libanalyzers.a
plugins_common_libanalyzers_a_SOURCES = \
	plugins/common/analyzers/analysis.h \
	plugins/common/analyzers/history.c plugins/common/analyzers/history.h \
	plugins/common/analyzers/holder.c plugins/common/analyzers/holder.h \
	plugins/common/analyzers/tensor.c plugins/common/analyzers/tensor.h \
	plugins/common/analyzers/thresholds.h \
	plugins/common/analyzers/trend.c plugins/common/analyzers/trend.h \
	plugins/common/torch_dtypes.h
