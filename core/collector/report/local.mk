core_libcore_a_SOURCES += \
	core/collector/report/answers.c \
	core/collector/report/digest.c \
	core/collector/report/figures.h \
	core/collector/report/gate.c \
	core/collector/report/groups.c \
	core/collector/report/peaks.c \
	core/collector/report/ranks.c \
	core/collector/report/report.h \
	core/collector/report/summary.c \
	core/collector/report/tally.c \
	core/collector/report/tally.h \
	core/collector/report/unseen.c \
	core/collector/report/words.c
