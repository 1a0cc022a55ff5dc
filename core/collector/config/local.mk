core_libcore_a_SOURCES += \
	core/collector/config/capture.c core/collector/config/capture.h \
	core/collector/config/description.c \
	core/collector/config/folders.c core/collector/config/folders.h \
	core/collector/config/gates.c \
	core/collector/config/ini.c \
	core/collector/config/loader.c core/collector/config/loader.h \
	core/collector/config/names.c core/collector/config/names.h \
	core/collector/config/node.c core/collector/config/node.h \
	core/collector/config/options.c core/collector/config/options.h \
	core/collector/config/pipeline.c \
	core/collector/config/print.c \
	core/collector/config/shorthand.c core/collector/config/shorthand.h \
	core/collector/config/yaml.c

# The paths from bindir let an install be moved.
BUILT_SOURCES += core/collector/config/installed.h
CLEANFILES += core/collector/config/installed.h
from_bindir = $$(realpath -sm --relative-to='$(bindir)' '$(1)')
core/collector/config/installed.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '#define MS_%s "%s"\n' \
		PLUGINS '$(plugindir)' PLUGINS_FROM_BINDIR "$(call from_bindir,$(plugindir))" \
		PIPELINES '$(pipelinedir)' PIPELINES_FROM_BINDIR "$(call from_bindir,$(pipelinedir))" >$@
