check_PROGRAMS += t/programs/host/allocating t/programs/host/forking t/programs/host/misbehaving
t_programs_host_allocating_SOURCES = \
	t/programs/host/allocating.c t/programs/host/marked.h t/programs/host/scenario.h
t_programs_host_forking_SOURCES = t/programs/host/forking.c
t_programs_host_misbehaving_SOURCES = t/programs/host/misbehaving.c

check_PROGRAMS += t/programs/host/resident t/programs/host/sampled
t_programs_host_resident_SOURCES = t/programs/host/resident.c
t_programs_host_sampled_SOURCES = t/programs/host/sampled.c

check_PROGRAMS += t/programs/host/private/libcompanion.so
t_programs_host_private_libcompanion_so_SOURCES = t/programs/host/companion.c
t_programs_host_private_libcompanion_so_LDFLAGS = -shared
t_programs_host_allocating_LDFLAGS = -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/private'
t_programs_host_allocating_LDADD = -ldl

check_PROGRAMS += t/programs/host/churn
t_programs_host_churn_SOURCES = t/programs/host/churn.c

check_PROGRAMS += t/programs/host/endless
t_programs_host_endless_SOURCES = t/programs/host/endless.c
