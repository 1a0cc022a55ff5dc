EXTRA_DIST += t/bench/bench.py t/bench/cases.py t/bench/measure.py t/bench/parse_library.py \
	t/bench/jobs.py t/bench/shards.py t/bench/small_models.py t/bench/turns.py \
	t/bench/busy_ranks.py t/bench/commands.py t/bench/leak_among_objects.py \
	t/bench/make_snapshot.py t/bench/python_calls.py t/bench/spent.py t/bench/tensors.py

check_PROGRAMS += t/bench/libascend_hal.so t/bench/load
t_bench_libascend_hal_so_SOURCES = t/bench/null_driver.c
t_bench_libascend_hal_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_bench_libascend_hal_so_LDFLAGS = $(SIM_LINK_FLAGS) -Wl,-Bsymbolic
t_bench_load_CPPFLAGS = $(SIM_CPPFLAGS)
t_bench_load_LDFLAGS = -Wl,-rpath,'$$ORIGIN'
t_bench_load_LDADD = t/bench/libascend_hal.so -ldl

check_PROGRAMS += t/bench/unwind
t_bench_unwind_SOURCES = t/bench/unwind.c $(WALKER_SOURCES)
t_bench_unwind_CPPFLAGS = $(PROBE_CPPFLAGS)
t_bench_unwind_LDADD = -ldl

check_PROGRAMS += t/bench/encode
t_bench_encode_SOURCES = t/bench/encode.c plugins/sinks/protobuf/batch.c core/collector/util/memory.c \
	core/collector/util/text.c
t_bench_encode_CPPFLAGS = $(CORE_CPPFLAGS) -I$(srcdir)/plugins $(SCHEMA_CPPFLAGS)
t_bench_encode_LDADD = proto/libschema.a $(PROTOBUF_C_LIBS) -lm

# CASES picks by name: make bench CASES='heap startup'
.PHONY: bench
bench: programs
	MEMSCOPE_BUILD=$(abs_builddir) python3 -B $(srcdir)/t/bench/bench.py $(CASES)
