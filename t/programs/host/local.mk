check_PROGRAMS += t/programs/host/allocating t/programs/host/forking t/programs/host/misbehaving
t_programs_host_allocating_SOURCES = \
	t/programs/host/allocating.c t/programs/host/marked.h t/programs/host/scenario.h
t_programs_host_forking_SOURCES = t/programs/host/forking.c
t_programs_host_misbehaving_SOURCES = t/programs/host/misbehaving.c
