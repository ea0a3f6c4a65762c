EXTRA_DIST += tests/fuzz

# For scripts/fuzz, which configures a build with clang.
tests/fuzz/%.fuzzer: $(srcdir)/tests/fuzz/%.c libmutuald.a
	$(AM_V_CCLD)$(MKDIR_P) tests/fuzz && $(COMPILE) -fsanitize=fuzzer $(LDFLAGS) -o $@ $< $(LDADD)
