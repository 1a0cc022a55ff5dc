MANUAL_PAGES = $(wildcard $(srcdir)/doc/*.md $(srcdir)/doc/*.png)
doc_DATA = $(MANUAL_PAGES) COPYING share/doc/README.md share/doc/CHANGELOG.md
dist_man_MANS = doc/memscope.1
EXTRA_DIST += $(MANUAL_PAGES) CHANGELOG.md doc/options.py

exampledir = $(docdir)/examples
dist_example_DATA = \
	doc/examples/analyzer.c \
	doc/examples/question.c \
	doc/examples/reader.c \
	doc/examples/sink.c \
	doc/examples/source.c \
	doc/examples/source-probe.c

pytorch_exampledir = $(exampledir)/pytorch
dist_pytorch_example_DATA = \
	doc/examples/pytorch/corrupt.py \
	doc/examples/pytorch/evaluate.py \
	doc/examples/pytorch/hook.py \
	doc/examples/pytorch/leak.py \
	doc/examples/pytorch/lengths.py \
	doc/examples/pytorch/metric.py \
	doc/examples/pytorch/model.py \
	doc/examples/pytorch/owners.py \
	doc/examples/pytorch/ported.py \
	doc/examples/pytorch/ranks.py \
	doc/examples/pytorch/serve.py \
	doc/examples/pytorch/train.py

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = core/collector/cli/completion/memscope

# Installed, these lie among the pages that they link to.
FLATTEN_LINKS = $(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's|](doc/|](|g' $< >$@
CLEANFILES += share/doc/README.md share/doc/CHANGELOG.md
share/doc/README.md: README
	$(FLATTEN_LINKS)
share/doc/CHANGELOG.md: CHANGELOG.md
	$(FLATTEN_LINKS)

.PHONY: options-page
options-page: all
	python3 $(srcdir)/doc/options.py bin/memscope >options.tmp
	mv options.tmp $(srcdir)/doc/options.md
