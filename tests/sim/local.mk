check_PROGRAMS += tests/sim/sim
tests_sim_sim_SOURCES = \
	tests/sim/runs.c tests/sim/runs.h \
	tests/sim/servers.c tests/sim/servers.h \
	tests/sim/sim.c \
	tests/sim/world.c tests/sim/world.h

# A million seeds, in parts that make -j can run side by side: make -j8 simulate
SIMULATE_PARTS = $(addprefix simulate-,0 1 2 3 4 5 6 7 8 9)
.PHONY: simulate
simulate: $(SIMULATE_PARTS)
simulate-%: tests/sim/sim
	tests/sim/sim $*00001 100000
