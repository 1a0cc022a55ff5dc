# `memscope doctor` runs this folder with the user's Python.
doctordir = $(pkglibdir)/doctor
dist_doctor_DATA = \
	python/doctor/__main__.py \
	python/doctor/machine.py \
	python/doctor/rows.py \
	python/doctor/sample_job.py \
	python/doctor/screen.py \
	python/doctor/software.py \
	python/doctor/tracing.py

DOCTOR_IN_BUILD_TREE = $(dist_doctor_DATA:python/%=lib/memscope/%)
$(DOCTOR_IN_BUILD_TREE): lib/memscope/%: python/%
	$(AM_V_at)$(MKDIR_P) $(@D) && cp -f $< $@

BUILT_SOURCES += $(DOCTOR_IN_BUILD_TREE)
CLEANFILES += $(DOCTOR_IN_BUILD_TREE)
