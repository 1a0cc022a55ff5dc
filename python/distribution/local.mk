EXTRA_DIST += $(addprefix python/distribution/,archive.py backend.py portable.py private-apt)

# `make wheel` builds both, into wheel/. See doc/install.md.
WHEELS = wheel-x86_64 wheel-aarch64

.PHONY: wheel $(WHEELS) clean-wheel
wheel: $(WHEELS)
$(WHEELS): wheel-%:
	python3 -B $(srcdir)/python/distribution/portable.py $(MEMSCOPE_OPTIONAL)/wheel wheel $*

clean-local: clean-wheel
clean-wheel:
	rm -rf wheel
