dist_man_MANS = docs/mutuald.8 docs/mutualctl.8 docs/mutuald.conf.5
dist_doc_DATA = README.md $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.svg)
devdocdir = $(docdir)/dev
dist_devdoc_DATA = $(wildcard $(srcdir)/docs/dev/*.md)
EXTRA_DIST += CHANGELOG.md LICENSE

examplesdir = $(docdir)/examples
dist_examples_DATA = conf/mutuald.conf conf/gitea.conf

dist_pkgdata_DATA = conf/alerts.yml conf/grafana.json

completiondir = $(datadir)/bash-completion/completions
EXTRA_DIST += conf/completion.bash

install-data-local:
	$(MKDIR_P) $(DESTDIR)$(completiondir)
	for program in mutuald mutualctl; do \
		$(INSTALL_DATA) $(srcdir)/conf/completion.bash $(DESTDIR)$(completiondir)/$$program; done

uninstall-local:
	rm -f $(DESTDIR)$(completiondir)/mutuald $(DESTDIR)$(completiondir)/mutualctl
