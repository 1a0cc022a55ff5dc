core_libcore_a_SOURCES += \
	core/report/answers.c \
	core/report/digest.c \
	core/report/figures.h \
	core/report/gate.c \
	core/report/groups.c \
	core/report/peaks.c \
	core/report/ranks.c \
	core/report/report.h \
	core/report/summary.c \
	core/report/tally.c \
	core/report/tally.h \
	core/report/unseen.c \
	core/report/words.c
