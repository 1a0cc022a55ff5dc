pipelinedir = $(pkgdatadir)/conf
dist_pipeline_DATA = conf/ci.yaml conf/default.yaml conf/full.yaml conf/heap.yaml conf/timeline.ini

# The build tree has them where an install would.
BUILT_PIPELINES = $(addprefix share/memscope/,$(dist_pipeline_DATA))
BUILT_SOURCES += $(BUILT_PIPELINES)
CLEANFILES += $(BUILT_PIPELINES)
share/memscope/conf/%: conf/%
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp -f $< $@
