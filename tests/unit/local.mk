check_PROGRAMS = \
	tests/unit/test_agenda \
	tests/unit/test_config \
	tests/unit/test_cron \
	tests/unit/test_format \
	tests/unit/test_graph \
	tests/unit/test_option_file \
	tests/unit/test_redis_cluster
tests_unit_test_agenda_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_config_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_cron_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_format_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_graph_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_option_file_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_redis_cluster_LDADD = $(LDADD) $(CMOCKA_LIBS)
TESTS = $(check_PROGRAMS)
AM_TESTS_ENVIRONMENT = export MANUAL=$(srcdir)/docs/mutuald.conf.5;
EXTRA_DIST += tests/unit/fixtures
