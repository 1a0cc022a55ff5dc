bin_PROGRAMS += bin/memscope
bin_memscope_SOURCES = \
	core/cli/arguments.c core/cli/arguments.h \
	core/cli/main.c \
	core/cli/overrides.c \
	core/cli/plugins.c core/cli/plugins.h
bin_memscope_CPPFLAGS = $(CORE_CPPFLAGS)
bin_memscope_LDFLAGS = $(CORE_LINK_FLAGS)
bin_memscope_LDADD = $(CORE_LIBS)
