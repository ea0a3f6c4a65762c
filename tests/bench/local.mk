BENCH_TOOLS = tests/bench/delay tests/bench/floor tests/bench/generate tests/bench/timer
EXTRA_PROGRAMS += tests/bench/delay tests/bench/floor tests/bench/generate tests/bench/timer
tests_bench_delay_SOURCES = tests/bench/delay.c
tests_bench_floor_SOURCES = tests/bench/floor.c
tests_bench_generate_SOURCES = tests/bench/generate.c
tests_bench_timer_SOURCES = tests/bench/timer.c

EXTRA_DIST += tests/bench/run tests/bench/FriendJob.java $(wildcard $(srcdir)/tests/bench/*.py)
CLEANFILES += tests/bench/FriendJob*.class

# make bench BENCH='check repair --users 50000'; BENCH=--help lists the cases and options.
.PHONY: bench
bench: all $(BENCH_TOOLS)
	MUTUALD_BUILD='$(abs_builddir)' $(srcdir)/tests/bench/run $(BENCH)
