core_libcore_a_SOURCES += \
	core/config/capture.c core/config/capture.h \
	core/config/description.c \
	core/config/folders.c core/config/folders.h \
	core/config/gates.c \
	core/config/ini.c \
	core/config/loader.c core/config/loader.h \
	core/config/names.c core/config/names.h \
	core/config/node.c core/config/node.h \
	core/config/options.c core/config/options.h \
	core/config/pipeline.c \
	core/config/print.c \
	core/config/shorthand.c core/config/shorthand.h \
	core/config/yaml.c

# The paths from bindir let an install be moved.
BUILT_SOURCES += core/config/installed.h
CLEANFILES += core/config/installed.h
from_bindir = $$(realpath -sm --relative-to='$(bindir)' '$(1)')
core/config/installed.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '#define MS_%s "%s"\n' \
		PLUGINS '$(plugindir)' PLUGINS_FROM_BINDIR "$(call from_bindir,$(plugindir))" \
		PIPELINES '$(pipelinedir)' PIPELINES_FROM_BINDIR "$(call from_bindir,$(pipelinedir))" >$@
