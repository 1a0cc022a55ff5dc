plugin_PROGRAMS += lib/memscope/decompose.so
lib_memscope_decompose_so_SOURCES = \
	plugins/analyzers/decompose/accounts.c \
	plugins/analyzers/decompose/budget.c \
	plugins/analyzers/decompose/checkpoint.c \
	plugins/analyzers/decompose/decompose.c \
	plugins/analyzers/decompose/decompose.h \
	plugins/analyzers/decompose/modules.c \
	plugins/analyzers/decompose/owner.c \
	plugins/analyzers/decompose/purpose.c \
	plugins/analyzers/decompose/rows.c \
	plugins/analyzers/decompose/settings.c
lib_memscope_decompose_so_LDFLAGS = $(PLUGIN_LINK_FLAGS)
