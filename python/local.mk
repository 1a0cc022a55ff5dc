# The copy that programs under memscope import. pip installs the package from pyproject.toml.
pythonstartdir = $(pkglibdir)/python
pythonpackagedir = $(pythonstartdir)/memscope

dist_pythonstart_DATA = python/_memscope_finder.py python/msmemscope.py python/sitecustomize.py
dist_pythonpackage_DATA = \
	python/memscope/__init__.py \
	python/memscope/_allocators.py \
	python/memscope/_attach.py \
	python/memscope/_capture.py \
	python/memscope/_context.py \
	python/memscope/_errors.py \
	python/memscope/_frameworks.py \
	python/memscope/_labels.py \
	python/memscope/_modules.py \
	python/memscope/_operators.py \
	python/memscope/_probe.py \
	python/memscope/_ranks.py \
	python/memscope/_scopes.py \
	python/memscope/_snapshot.py \
	python/memscope/_steps.py \
	python/memscope/_streams.py \
	python/memscope/_tensors.py \
	python/memscope/_vtable.py \
	python/memscope/analyzer.py \
	python/memscope/describe.py \
	python/memscope/py.typed \
	python/memscope/tracer.py \
	python/memscope/watcher.py
EXTRA_DIST += pyproject.toml

# A plain file of this name keeps Python from writing compiled files into the install.
pythonstart_DATA = lib/memscope/python/__pycache__
pythonpackage_DATA = lib/memscope/python/memscope/__pycache__
$(pythonstart_DATA) $(pythonpackage_DATA):
	$(AM_V_at)$(MKDIR_P) $(@D) && : >$@

PYTHON_IN_BUILD_TREE = \
	$(dist_pythonstart_DATA:%=lib/memscope/%) $(dist_pythonpackage_DATA:%=lib/memscope/%)
$(PYTHON_IN_BUILD_TREE): lib/memscope/%: %
	$(AM_V_at)$(MKDIR_P) $(@D) && cp -f $< $@

BUILT_SOURCES += $(PYTHON_IN_BUILD_TREE) $(pythonstart_DATA) $(pythonpackage_DATA)
CLEANFILES += $(PYTHON_IN_BUILD_TREE) $(pythonstart_DATA) $(pythonpackage_DATA)
