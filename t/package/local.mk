EXTRA_DIST += t/abi1 t/package/fresh-root t/package/from-source

.PHONY: check-packages check-fresh-root

# The clone and the archive hold what is committed.
check-packages: distcheck
	$(srcdir)/t/package/from-source $(distdir).tar.gz $(if $(wildcard $(srcdir)/.git),$(srcdir))

# It needs root or sudo. FRESH_ROOT chooses among the four runs: FRESH_ROOT='root:demo user:check'
check-fresh-root: dist
	$(srcdir)/t/package/fresh-root $(distdir).tar.gz $(FRESH_ROOT)
