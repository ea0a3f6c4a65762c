SEED = 1
SYSTEM_TESTS = MUTUALD_BUILD='$(abs_builddir)' MUTUALD_SEED='$(SEED)' /usr/bin/python3 -m pytest -q -s

# The long forms of four system tests: make campaign ROUNDS=100 SEED=7
.PHONY: campaign kill-test soak init-test
campaign: all
	MUTUALD_ROUNDS=$(or $(ROUNDS),1000) $(SYSTEM_TESTS) $(srcdir)/tests/system/test_campaign.py

kill-test: all
	MUTUALD_ROUNDS=$(or $(ROUNDS),200) $(SYSTEM_TESTS) $(srcdir)/tests/system/test_undo_killed.py

soak: all
	MUTUALD_SOAK=1000 $(SYSTEM_TESTS) $(srcdir)/tests/system/test_daemon_service.py -k stay_flat

init-test: all
	MUTUALD_ROUNDS=$(or $(ROUNDS),200) $(SYSTEM_TESTS) $(srcdir)/tests/system/test_init_random.py
