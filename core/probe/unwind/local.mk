# The walker stands alone, so that its test can be built for another architecture.
WALKER_SOURCES = \
	core/probe/unwind/arch.h \
	core/probe/unwind/cfi.c core/probe/unwind/cfi.h \
	core/probe/unwind/memory.c core/probe/unwind/memory.h \
	core/probe/unwind/module.c core/probe/unwind/module.h \
	core/probe/unwind/rules.c core/probe/unwind/rules.h \
	core/probe/unwind/step.c core/probe/unwind/step.h \
	core/probe/unwind/walk.c core/probe/unwind/walk.h \
	core/probe/unwind/walk_cache.c core/probe/unwind/walk_cache.h

# Linked into the probe runtime.
UNWIND_SOURCES = $(WALKER_SOURCES) \
	core/probe/unwind/interpreter.c core/probe/unwind/interpreter.h \
	core/probe/unwind/python.c core/probe/unwind/python.h \
	core/probe/unwind/sent.c core/probe/unwind/sent.h \
	core/probe/unwind/stack.c \
	core/probe/unwind/unload.c core/probe/unwind/unload.h
UNWIND_LIBS = -ldl
