# The walker stands alone, so that its test can be built for another architecture.
WALKER_SOURCES = \
	core/unwind/arch.h \
	core/unwind/cfi.c core/unwind/cfi.h \
	core/unwind/memory.c core/unwind/memory.h \
	core/unwind/module.c core/unwind/module.h \
	core/unwind/reader.h \
	core/unwind/rules.c core/unwind/rules.h \
	core/unwind/step.c core/unwind/step.h \
	core/unwind/walk.c core/unwind/walk.h

# Linked into the probe runtime.
UNWIND_SOURCES = $(WALKER_SOURCES) \
	core/unwind/format.h \
	core/unwind/interpreter.c core/unwind/interpreter.h \
	core/unwind/python.c core/unwind/python.h \
	core/unwind/sent.c core/unwind/sent.h \
	core/unwind/stack.c \
	core/unwind/unload.c core/unwind/unload.h
UNWIND_LIBS = -ldl
