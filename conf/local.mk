pipelinedir = $(pkgdatadir)/conf
dist_pipeline_DATA = conf/ci.yaml conf/compare.yaml conf/default.yaml conf/full.yaml \
	conf/heap.yaml conf/timeline.ini conf/whatif.yaml
dist_pkgdata_DATA += conf/installed-code.txt

# The build tree has them where an install would.
BUILT_CONF = $(addprefix share/memscope/,$(dist_pipeline_DATA)) \
	share/memscope/installed-code.txt
BUILT_SOURCES += $(BUILT_CONF)
CLEANFILES += $(BUILT_CONF)
share/memscope/conf/%: conf/%
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp -f $< $@
share/memscope/%.txt: conf/%.txt
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp -f $< $@
