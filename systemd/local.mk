systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
nodist_systemdunit_DATA = systemd/mutuald.service
dist_sysusers_DATA = systemd/mutuald.conf
EXTRA_DIST += systemd/mutuald.service.in
CLEANFILES += systemd/mutuald.service

systemd/mutuald.service: $(srcdir)/systemd/mutuald.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && sed -e 's|[@]bindir@|$(bindir)|' \
		-e 's|[@]sysconfdir@|$(sysconfdir)|' $(srcdir)/systemd/mutuald.service.in >$@
