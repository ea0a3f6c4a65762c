AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -DSYSCONFDIR='"$(sysconfdir)"' $(LIBRARY_CPPFLAGS)
AM_CFLAGS = -std=c23 -pthread $(WARNINGS)
AM_LDFLAGS = -Wl,--as-needed
LDADD = libmutuald.a $(MYSQL_LIBS) $(HIREDIS_LIBS) $(BASE_LIBS) $(EV_LIBS) -lm

EXTRA_PROGRAMS =
EXTRA_DIST = .clang-format .clang-tidy .flake8 debian scripts tests/system
CLEANFILES = $(EXTRA_PROGRAMS)

include src/local.mk
include tests/unit/local.mk
include tests/sim/local.mk
include tests/system/local.mk
include tests/bench/local.mk
include tests/fuzz/local.mk
include systemd/local.mk
include docs/local.mk

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +
