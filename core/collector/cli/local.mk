bin_PROGRAMS += bin/memscope
bin_memscope_SOURCES = \
	core/collector/cli/arguments.c core/collector/cli/arguments.h \
	core/collector/cli/doctor.c \
	core/collector/cli/main.c \
	core/collector/cli/moment.c \
	core/collector/cli/overrides.c \
	core/collector/cli/plugins.c core/collector/cli/plugins.h \
	core/collector/cli/question.c \
	core/collector/cli/running.c core/collector/cli/running.h
bin_memscope_CPPFLAGS = $(CORE_CPPFLAGS)
bin_memscope_LDFLAGS = $(CORE_LINK_FLAGS) $(COMMAND_LDFLAGS)
bin_memscope_LDADD = $(CORE_LIBS)
