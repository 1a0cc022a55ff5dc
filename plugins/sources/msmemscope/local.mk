plugin_PROGRAMS += lib/memscope/msmemscope.so
lib_memscope_msmemscope_so_SOURCES = \
	plugins/common/sources/builtin_pools.h \
	plugins/common/sources/cann_names.c \
	plugins/sources/msmemscope/attr_list.c \
	plugins/sources/msmemscope/attr_list.h \
	plugins/sources/msmemscope/attributes.c \
	plugins/sources/msmemscope/balance.c \
	plugins/sources/msmemscope/balance.h \
	plugins/sources/msmemscope/cell.c \
	plugins/sources/msmemscope/cell.h \
	plugins/sources/msmemscope/csv.c \
	plugins/sources/msmemscope/draft.h \
	plugins/sources/msmemscope/dump.c \
	plugins/sources/msmemscope/dump.h \
	plugins/sources/msmemscope/frames.c \
	plugins/sources/msmemscope/job.c \
	plugins/sources/msmemscope/layout.c \
	plugins/sources/msmemscope/msmemscope.c \
	plugins/sources/msmemscope/number.c \
	plugins/sources/msmemscope/row.c \
	plugins/sources/msmemscope/sqlite.c \
	plugins/sources/msmemscope/steps.c \
	plugins/sources/msmemscope/steps.h
lib_memscope_msmemscope_so_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS) $(SQLITE_CFLAGS) \
	$(XXHASH_CFLAGS)
lib_memscope_msmemscope_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
lib_memscope_msmemscope_so_LDADD = $(JANSSON_LIBS) $(SQLITE_LIBS)
