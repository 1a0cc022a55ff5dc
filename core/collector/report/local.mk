core_libcore_a_SOURCES += \
	core/collector/report/announce.c \
	core/collector/report/answers.c \
	core/collector/report/builder.h \
	core/collector/report/call_tree.c \
	core/collector/report/digest.c \
	core/collector/report/finish.c \
	core/collector/report/folded.c \
	core/collector/report/groups.c \
	core/collector/report/live.c \
	core/collector/report/peaks.c \
	core/collector/report/questions.c \
	core/collector/report/ranks.c \
	core/collector/report/report.h \
	core/collector/report/sharing.c \
	core/collector/report/sparkline.c \
	core/collector/report/status.c \
	core/collector/report/status.h \
	core/collector/report/summary.c \
	core/collector/report/title.c \
	core/collector/report/unseen.c \
	core/collector/report/words.c \
	core/collector/report/workers.c \
	core/collector/report/write.c
