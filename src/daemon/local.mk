libmutuald_a_SOURCES += \
	src/config/cron.c src/config/cron.h \
	src/daemon/backoff.h \
	src/daemon/core.h \
	src/daemon/admin.c src/daemon/admin.h \
	src/daemon/agenda.c src/daemon/agenda.h \
	src/daemon/commands.c src/daemon/commands.h \
	src/daemon/daemon.c src/daemon/daemon.h \
	src/daemon/desk.c src/daemon/desk.h \
	src/daemon/dispatch.c src/daemon/dispatch.h \
	src/daemon/mailbox.c src/daemon/mailbox.h \
	src/daemon/metrics.c src/daemon/metrics.h \
	src/daemon/order.c src/daemon/order.h \
	src/daemon/outcome.c src/daemon/outcome.h \
	src/daemon/request.c src/daemon/request.h \
	src/daemon/status.c src/daemon/status.h \
	src/daemon/survey.c src/daemon/survey.h

mutuald_SOURCES += src/cli/serve.c src/cli/serve.h

include src/daemon/watch.mk

bin_PROGRAMS += mutualctl
mutualctl_SOURCES = \
	src/cli/command.c \
	src/cli/mutualctl.c \
	src/cli/mutualctl_view.c src/cli/mutualctl_view.h \
	src/cli/progress.c

check_PROGRAMS += tests/unit/test_cron
tests_unit_test_cron_LDADD = $(LDADD) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test_agenda
tests_unit_test_agenda_LDADD = $(LDADD) $(CMOCKA_LIBS)

alertsdir = $(pkgdatadir)
dist_alerts_DATA = conf/alerts.yml

.PHONY: soak
soak: all
	MUTUALD_BUILD=$(abs_builddir) MUTUALD_SOAK=1000 /usr/bin/python3 -m pytest -qs \
		$(srcdir)/tests/system/test_daemon_service.py -k stay_flat
