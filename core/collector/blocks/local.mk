core_libcore_a_SOURCES += \
	core/collector/blocks/order.c \
	core/collector/blocks/order.h \
	core/collector/blocks/table.c \
	core/collector/blocks/table.h
