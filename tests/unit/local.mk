check_PROGRAMS += tests/unit/test_config tests/unit/test_graph
tests_unit_test_config_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_graph_LDADD = $(LDADD) $(CMOCKA_LIBS)
AM_TESTS_ENVIRONMENT = export MANUAL=$(srcdir)/docs/mutuald.conf.5;
