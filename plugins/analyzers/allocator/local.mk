# The model and the curve fitting use no plugin interface, so unit tests link them too.
ALLOCATOR_LIBRARY = plugins/analyzers/allocator/liballocator.a
noinst_LIBRARIES += plugins/analyzers/allocator/liballocator.a
plugins_analyzers_allocator_liballocator_a_SOURCES = \
	plugins/analyzers/allocator/fit/growth.c plugins/analyzers/allocator/fit/growth.h \
	plugins/analyzers/allocator/history.c plugins/analyzers/allocator/history.h \
	plugins/analyzers/allocator/model/blocks.c plugins/analyzers/allocator/model/blocks.h \
	plugins/analyzers/allocator/model/expandable.c \
	plugins/analyzers/allocator/model/model.h \
	plugins/analyzers/allocator/model/release.c \
	plugins/analyzers/allocator/model/request.c \
	plugins/analyzers/allocator/model/restore.c \
	plugins/analyzers/allocator/model/set.c plugins/analyzers/allocator/model/set.h \
	plugins/analyzers/allocator/model/setting.c plugins/analyzers/allocator/model/setting.h

plugin_PROGRAMS += lib/memscope/allocator.so
lib_memscope_allocator_so_SOURCES = \
	plugins/analyzers/allocator/allocator.c plugins/analyzers/allocator/allocator.h \
	plugins/analyzers/allocator/answer.c \
	plugins/analyzers/allocator/check.c plugins/analyzers/allocator/check.h \
	plugins/analyzers/allocator/collect.c plugins/analyzers/allocator/collect.h \
	plugins/analyzers/allocator/fit/fit.h \
	plugins/analyzers/allocator/fit/forecast.c \
	plugins/analyzers/allocator/fit/origins.c \
	plugins/analyzers/allocator/fit/report.c \
	plugins/analyzers/allocator/fit/runs.c \
	plugins/analyzers/allocator/fit/scaling.c \
	plugins/analyzers/allocator/parallel.c plugins/analyzers/allocator/parallel.h \
	plugins/analyzers/allocator/predict.c plugins/analyzers/allocator/predict.h \
	plugins/analyzers/allocator/pressure.c \
	plugins/analyzers/allocator/simulate.c plugins/analyzers/allocator/simulate.h \
	plugins/analyzers/allocator/table.c \
	plugins/analyzers/allocator/words.c
lib_memscope_allocator_so_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
lib_memscope_allocator_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_allocator_so_LDADD = $(ALLOCATOR_LIBRARY) $(JANSSON_LIBS) -lm
