libmutuald_a_SOURCES += \
	src/config/cron.c src/config/cron.h

check_PROGRAMS += tests/unit/test_cron
tests_unit_test_cron_LDADD = $(LDADD) $(CMOCKA_LIBS)
