core_libcore_a_SOURCES += \
	core/report/digest.c \
	core/report/gate.c \
	core/report/report.h \
	core/report/summary.c
