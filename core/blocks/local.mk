core_libcore_a_SOURCES += \
	core/blocks/order.c \
	core/blocks/order.h \
	core/blocks/table.c \
	core/blocks/table.h
