plugin_PROGRAMS += lib/memscope/libmemscope-probe.so
lib_memscope_libmemscope_probe_so_SOURCES = $(UNWIND_SOURCES) \
	core/probe/annotate.c \
	core/probe/annotate.h \
	core/probe/children.c \
	core/probe/control.c \
	core/probe/deepbind.c \
	core/probe/emit.c \
	core/probe/environment.c \
	core/probe/exec.c \
	core/probe/exit.c \
	core/probe/holders/address_list.c \
	core/probe/holders/autograd.c \
	core/probe/holders/cpython.c \
	core/probe/holders/cpython.h \
	core/probe/holders/path.c \
	core/probe/holders/question.c \
	core/probe/holders/search.c \
	core/probe/holders/search.h \
	core/probe/modules.c \
	core/probe/python_calls.c \
	core/probe/python_exit.c \
	core/probe/python_path.c \
	core/probe/resolve.c \
	core/probe/rlimit.c \
	core/probe/runtime.h \
	core/probe/seccomp.c \
	core/probe/seccomp_filter.c \
	core/probe/session.c \
	core/probe/stack.h \
	core/probe/thread_names.c \
	core/probe/watch.c \
	core/probe/watch_sample.c \
	core/probe/watch_sample.h \
	core/probe/window.c \
	core/probe/writer.c
lib_memscope_libmemscope_probe_so_CPPFLAGS = $(PROBE_CPPFLAGS) $(XXHASH_CFLAGS)
lib_memscope_libmemscope_probe_so_LDFLAGS = $(PROBE_LINK_FLAGS) -Wl,-soname,libmemscope-probe.so \
	-Wl,-Bsymbolic-functions
lib_memscope_libmemscope_probe_so_LDADD = $(UNWIND_LIBS) -lpthread
