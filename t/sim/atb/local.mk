# The stand-in for ATB: both string ABIs, the layout of 8.0, and a layout that no release has.
SIM_ATB_FILES = t/sim/atb/atb.h t/sim/atb/model.cpp t/sim/atb/runner.cpp t/sim/atb/support.cpp
# Without inlining, ATB's calls to itself go through the PLT under any compiler.
SIM_ATB_COMPILE_FLAGS = $(AM_CXXFLAGS) -std=gnu++14 -fno-inline
SIM_ATB_LINK_FLAGS = $(SIM_LINK_FLAGS) -Wl,-z,now

check_PROGRAMS += t/sim/atb_abi0/libatb.so
t_sim_atb_abi0_libatb_so_SOURCES = $(SIM_ATB_FILES)
t_sim_atb_abi0_libatb_so_CPPFLAGS = $(SIM_CPPFLAGS) -D_GLIBCXX_USE_CXX11_ABI=0
t_sim_atb_abi0_libatb_so_CXXFLAGS = $(SIM_ATB_COMPILE_FLAGS)
t_sim_atb_abi0_libatb_so_LDFLAGS = $(SIM_ATB_LINK_FLAGS)
t_sim_atb_abi0_libatb_so_LDADD = $(SIM_MSTX) $(SIM_ACL)

check_PROGRAMS += t/sim/atb_abi1/libatb.so
t_sim_atb_abi1_libatb_so_SOURCES = $(SIM_ATB_FILES)
t_sim_atb_abi1_libatb_so_CPPFLAGS = $(SIM_CPPFLAGS) -D_GLIBCXX_USE_CXX11_ABI=1
t_sim_atb_abi1_libatb_so_CXXFLAGS = $(SIM_ATB_COMPILE_FLAGS)
t_sim_atb_abi1_libatb_so_LDFLAGS = $(SIM_ATB_LINK_FLAGS)
t_sim_atb_abi1_libatb_so_LDADD = $(SIM_MSTX) $(SIM_ACL)

check_PROGRAMS += t/sim/atb_80/libatb.so
t_sim_atb_80_libatb_so_SOURCES = $(SIM_ATB_FILES)
t_sim_atb_80_libatb_so_CPPFLAGS = $(SIM_CPPFLAGS) -DSIM_RELEASE=80
t_sim_atb_80_libatb_so_CXXFLAGS = $(SIM_ATB_COMPILE_FLAGS)
t_sim_atb_80_libatb_so_LDFLAGS = $(SIM_ATB_LINK_FLAGS)
t_sim_atb_80_libatb_so_LDADD = $(SIM_MSTX) $(SIM_ACL)

check_PROGRAMS += t/sim/atb_unknown/libatb.so
t_sim_atb_unknown_libatb_so_SOURCES = $(SIM_ATB_FILES)
t_sim_atb_unknown_libatb_so_CPPFLAGS = $(SIM_CPPFLAGS) -DSIM_RELEASE=99
t_sim_atb_unknown_libatb_so_CXXFLAGS = $(SIM_ATB_COMPILE_FLAGS)
t_sim_atb_unknown_libatb_so_LDFLAGS = $(SIM_ATB_LINK_FLAGS)
t_sim_atb_unknown_libatb_so_LDADD = $(SIM_MSTX) $(SIM_ACL)

check_PROGRAMS += t/programs/atb_model
t_programs_atb_model_LDADD = -ldl
