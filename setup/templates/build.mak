# Written by configure.
srcdir = @SOURCE@
prefix = @PREFIX@
export DESTDIR

.PHONY: all install example check dist clean distclean
.NOTPARALLEL:

# Cargo is left out when no source is newer than the last build, so that `sudo make install` needs no Rust toolchain.
all:
	@if [ ! -e built ] || [ -n "$$(find $(srcdir)/Cargo.* $(srcdir)/configure.rs $(srcdir)/setup \
	    $(srcdir)/gasnet-*/ $(srcdir)/*-conduit -newer built -print -quit)" ]; then \
	  touch built.$$$$ && MAKEFLAGS= ./config.status --action=build && mv built.$$$$ built; \
	fi

install: all
	@./config.status --action=install --prefix='$(prefix)' --destdir="$$DESTDIR"

example: all
	bin/gasnetcc --conduit=@CONDUIT@ -o word_count $(srcdir)/examples/word_count.c
	bin/gasnetrun_@CONDUIT@ -n 4 ./word_count $(srcdir)/LICENSE

check:
	$(srcdir)/.ci/install-packages
	cd $(srcdir) && MAKEFLAGS= GASNET_TEST_PROFILE=release \
	  cargo test --workspace --all-features --no-fail-fast -- --include-ignored

dist:
	$(srcdir)/setup/dist gasnet-rs-@VERSION@

clean:
	rm -f built built.* word_count lib/libgasnet* bin/gasnetrun* bin/amudprun other/amudp/amudprun* \
	  bin/gasnet-info bin/gasnet_trace

distclean: clean
	rm -rf Makefile config.status config.program gasnet_config.h @CONDUIT_DIRECTORIES@ other/amudp target
