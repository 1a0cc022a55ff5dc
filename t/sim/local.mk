# The simulated Ascend stack. Each library is linked as the vendor links its namesake.
EXTRA_DIST += t/sim/README.md t/sim/minimal.c t/sim/pytorch

SIM_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/t/sim/include
SIM_CFLAGS = $(AM_CFLAGS) -Wno-unused-parameter
# RUNPATH, not RPATH, so that LD_LIBRARY_PATH can put another CANN in the simulator's place.
SIM_LINK_FLAGS = -shared -Wl,-soname,$(@F),--enable-new-dtags,-rpath,'$$ORIGIN:$$ORIGIN/../lib64'
SIM_PROGRAM_FLAGS = -Wl,-z,lazy,--enable-new-dtags,-rpath,'$$ORIGIN/../sim/lib64'

SIM_HAL = t/sim/lib64/libascend_hal.so
SIM_PROFAPI = t/sim/lib64/libprofapi.so
SIM_BACKEND = t/sim/lib64/libruntime_v100.so
SIM_RUNTIME = t/sim/lib64/libruntime.so
SIM_ACL = t/sim/lib64/libascendcl.so
SIM_MSTX = t/sim/lib64/libms_tools_ext.so
SIM_TORCH = t/sim/lib64/libtorch_npu.so
SIM_RT_SOURCES = t/sim/include/sim/rt.h t/sim/runtime/runtime.h t/sim/runtime/device.c \
	t/sim/runtime/kernel.c t/sim/runtime/memory.c t/sim/runtime/stream.c
SIM_IMPL_SOURCES = t/sim/acl/device.c t/sim/acl/memory.c t/sim/acl/virtual.c

check_PROGRAMS += t/sim/lib64/libascend_hal.so
t_sim_lib64_libascend_hal_so_SOURCES = t/sim/include/sim/hal.h t/sim/hal/memory.h \
	t/sim/include/sim/profiling.h t/sim/hal/capacity.c t/sim/hal/channel.c \
	t/sim/hal/memory.c t/sim/hal/virtual.c
t_sim_lib64_libascend_hal_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libascend_hal_so_CFLAGS = $(SIM_CFLAGS)
t_sim_lib64_libascend_hal_so_LDFLAGS = $(SIM_LINK_FLAGS) -Wl,-Bsymbolic

check_PROGRAMS += t/sim/lib64/libprofapi.so
t_sim_lib64_libprofapi_so_SOURCES = t/sim/profapi/profapi.c
t_sim_lib64_libprofapi_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libprofapi_so_CFLAGS = $(SIM_CFLAGS)
t_sim_lib64_libprofapi_so_LDFLAGS = $(SIM_LINK_FLAGS)
t_sim_lib64_libprofapi_so_LDADD = $(SIM_HAL)

check_PROGRAMS += t/sim/lib64/libruntime_v100.so
t_sim_lib64_libruntime_v100_so_SOURCES = t/sim/runtime/backend.c
t_sim_lib64_libruntime_v100_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libruntime_v100_so_CFLAGS = $(SIM_CFLAGS)
t_sim_lib64_libruntime_v100_so_LDFLAGS = $(SIM_LINK_FLAGS)
t_sim_lib64_libruntime_v100_so_LDADD = $(SIM_HAL)

check_PROGRAMS += t/sim/lib64/libruntime.so
t_sim_lib64_libruntime_so_SOURCES = $(SIM_RT_SOURCES) $(SIM_IMPL_SOURCES)
t_sim_lib64_libruntime_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libruntime_so_CFLAGS = $(SIM_CFLAGS)
t_sim_lib64_libruntime_so_LDFLAGS = $(SIM_LINK_FLAGS) -Wl,-Bsymbolic
t_sim_lib64_libruntime_so_LDADD = $(SIM_BACKEND) $(SIM_PROFAPI) $(SIM_HAL)

check_PROGRAMS += t/sim/lib64/libacl_rt.so
t_sim_lib64_libacl_rt_so_SOURCES = t/sim/include/sim/acl.h t/sim/acl/forward.c
t_sim_lib64_libacl_rt_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libacl_rt_so_CFLAGS = $(SIM_CFLAGS)
t_sim_lib64_libacl_rt_so_LDFLAGS = $(SIM_LINK_FLAGS) -Wl,-Bsymbolic
t_sim_lib64_libacl_rt_so_LDADD = $(SIM_RUNTIME)

check_PROGRAMS += t/sim/lib64/libascendcl.so
t_sim_lib64_libascendcl_so_SOURCES = t/sim/acl/forward.c
t_sim_lib64_libascendcl_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libascendcl_so_CFLAGS = $(SIM_CFLAGS)
t_sim_lib64_libascendcl_so_LDFLAGS = $(SIM_LINK_FLAGS) -Wl,-Bsymbolic
t_sim_lib64_libascendcl_so_LDADD = $(SIM_RUNTIME)

check_PROGRAMS += t/sim/lib64/libms_tools_ext.so
t_sim_lib64_libms_tools_ext_so_SOURCES = t/sim/include/sim/mstx.h t/sim/mstx/client.c
t_sim_lib64_libms_tools_ext_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libms_tools_ext_so_CFLAGS = $(SIM_CFLAGS)
t_sim_lib64_libms_tools_ext_so_LDFLAGS = $(SIM_LINK_FLAGS)
t_sim_lib64_libms_tools_ext_so_LDADD = -ldl

check_PROGRAMS += t/sim/lib64/libtorch_npu.so
t_sim_lib64_libtorch_npu_so_SOURCES = t/sim/include/sim/torch_npu.h t/sim/torch_npu/report.h \
	t/sim/torch_npu/blocks.h t/sim/torch_npu/caching.c t/sim/torch_npu/report.c \
	t/sim/torch_npu/segments.c t/sim/torch_npu/workspace.c
t_sim_lib64_libtorch_npu_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libtorch_npu_so_CFLAGS = $(SIM_CFLAGS)
t_sim_lib64_libtorch_npu_so_LDFLAGS = $(SIM_LINK_FLAGS)
t_sim_lib64_libtorch_npu_so_LDADD = $(SIM_ACL) $(SIM_MSTX)

check_PROGRAMS += t/sim/lib64/libmindspore_pool.so
t_sim_lib64_libmindspore_pool_so_SOURCES = t/sim/mindspore/pool.cpp t/sim/mindspore/pool.h
t_sim_lib64_libmindspore_pool_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_lib64_libmindspore_pool_so_CXXFLAGS = $(AM_CXXFLAGS) -std=gnu++17
t_sim_lib64_libmindspore_pool_so_LDFLAGS = $(SIM_LINK_FLAGS)
t_sim_lib64_libmindspore_pool_so_LDADD = $(SIM_ACL)

check_PROGRAMS += t/programs/mindspore_job
t_programs_mindspore_job_SOURCES = t/programs/mindspore_job.cpp
t_programs_mindspore_job_CPPFLAGS = $(SIM_CPPFLAGS)
t_programs_mindspore_job_CXXFLAGS = $(AM_CXXFLAGS) -std=gnu++17
t_programs_mindspore_job_LDFLAGS = $(SIM_PROGRAM_FLAGS)
t_programs_mindspore_job_LDADD = t/sim/lib64/libmindspore_pool.so $(SIM_MSTX) $(SIM_ACL)

# The layout of CANN 8.5 to 9.1, where one call crosses several hooked layers.
check_PROGRAMS += t/sim/cann85/libprofapi.so
t_sim_cann85_libprofapi_so_SOURCES = t/sim/profapi/profapi.c
t_sim_cann85_libprofapi_so_CPPFLAGS = $(SIM_CPPFLAGS) -DSIM_CANN_85
t_sim_cann85_libprofapi_so_CFLAGS = $(SIM_CFLAGS)
t_sim_cann85_libprofapi_so_LDFLAGS = $(SIM_LINK_FLAGS)
t_sim_cann85_libprofapi_so_LDADD = $(SIM_HAL)

check_PROGRAMS += t/sim/cann85/libruntime.so
t_sim_cann85_libruntime_so_SOURCES = $(SIM_RT_SOURCES)
t_sim_cann85_libruntime_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_cann85_libruntime_so_CFLAGS = $(SIM_CFLAGS)
t_sim_cann85_libruntime_so_LDFLAGS = $(SIM_LINK_FLAGS)
t_sim_cann85_libruntime_so_LDADD = $(SIM_BACKEND) t/sim/cann85/libprofapi.so $(SIM_HAL)

check_PROGRAMS += t/sim/cann85/libacl_rt_impl.so
t_sim_cann85_libacl_rt_impl_so_SOURCES = $(SIM_IMPL_SOURCES)
t_sim_cann85_libacl_rt_impl_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_cann85_libacl_rt_impl_so_CFLAGS = $(SIM_CFLAGS)
t_sim_cann85_libacl_rt_impl_so_LDFLAGS = $(SIM_LINK_FLAGS) -Wl,-Bsymbolic
t_sim_cann85_libacl_rt_impl_so_LDADD = t/sim/cann85/libruntime.so $(SIM_HAL)

check_PROGRAMS += t/sim/cann85/libascendcl.so
t_sim_cann85_libascendcl_so_SOURCES = t/sim/acl/forward.c
t_sim_cann85_libascendcl_so_CPPFLAGS = $(SIM_CPPFLAGS)
t_sim_cann85_libascendcl_so_CFLAGS = $(SIM_CFLAGS)
t_sim_cann85_libascendcl_so_LDFLAGS = $(SIM_LINK_FLAGS) -Wl,-Bsymbolic
t_sim_cann85_libascendcl_so_LDADD = t/sim/cann85/libacl_rt_impl.so

check_PROGRAMS += t/programs/acl_script
t_programs_acl_script_SOURCES = t/programs/acl_script.c t/programs/script/script.h \
	t/programs/script/device.c t/programs/script/memory.c t/programs/script/mstx.c \
	t/programs/script/process.c t/programs/script/profiling.c
t_programs_acl_script_CPPFLAGS = $(SIM_CPPFLAGS)
t_programs_acl_script_CFLAGS = $(SIM_CFLAGS)
t_programs_acl_script_LDFLAGS = $(SIM_PROGRAM_FLAGS)
t_programs_acl_script_LDADD = $(SIM_TORCH) $(SIM_MSTX) $(SIM_ACL) $(SIM_RUNTIME) \
	$(SIM_PROFAPI) $(SIM_HAL) -ldl

check_PROGRAMS += t/programs/demo_train
t_programs_demo_train_CPPFLAGS = $(SIM_CPPFLAGS)
t_programs_demo_train_CFLAGS = $(AM_CFLAGS) -fno-optimize-sibling-calls
t_programs_demo_train_LDFLAGS = $(SIM_PROGRAM_FLAGS)
t_programs_demo_train_LDADD = $(SIM_TORCH) $(SIM_MSTX) $(SIM_ACL)

.PHONY: demo check-device

demo: all t/programs/demo_train
	bin/memscope -- t/programs/demo_train

# Tests of the Ascend sources on the CANN that ASCEND_HOME_PATH names. Each opens the device, which
# takes seconds, so only a few are run; DEVICE_TESTS= runs all that need no simulator.
DEVICE_TESTS = brief

check-device: all t/programs/acl_script
	@test -d "$$ASCEND_HOME_PATH/lib64" || \
		{ echo "ASCEND_HOME_PATH does not name a CANN; source its set_env.sh" >&2; exit 1; }
	LD_LIBRARY_PATH="$$ASCEND_HOME_PATH/lib64$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" \
		MEMSCOPE_REAL_CANN=1 MEMSCOPE_BUILD=$(abs_builddir) PYTHONDONTWRITEBYTECODE=1 \
		$(PYTEST) -q -rs -p no:cacheprovider -m '$(DEVICE_TESTS)' \
		$(srcdir)/t/e2e/test_ascend_*.py $(TESTFLAGS)

# The tests build the simulated torch_npu there, for the PyTorch that they find.
clean-local: clean-torch-npu
.PHONY: clean-torch-npu
clean-torch-npu:
	rm -rf t/sim/site-packages
