# Written by configure.
srcdir = @SOURCE@
prefix = @PREFIX@
export DESTDIR

in_conduits = @for conduit in @CONDUITS@; do $(MAKE) -C $$conduit-conduit prefix='$(prefix)' DO_WHAT= $1 || exit; done

.PHONY: all seq par parsync install uninstall example check check-all tests run-tests tests-clean dist clean distclean
.NOTPARALLEL:

# Cargo is left out when no source is newer than the last build, so that `sudo make install` needs no Rust toolchain.
all:
	@if [ ! -e built ] || [ -n "$$(find $(srcdir)/Cargo.* $(srcdir)/configure.rs $(srcdir)/setup \
	    $(srcdir)/gasnet-*/ $(srcdir)/*-conduit/src $(srcdir)/*-conduit/Cargo.toml -newer built -print -quit)" ]; then \
	  touch built.$$$$ && MAKEFLAGS= ./config.status --action=build && mv built.$$$$ built; \
	fi
	$(if $(DO_WHAT),$(call in_conduits,$(DO_WHAT)))

seq par parsync: all

install: all
	@./config.status --action=install --prefix='$(prefix)' --destdir="$$DESTDIR"

uninstall: all
	@./config.status --action=uninstall --prefix='$(prefix)' --destdir="$$DESTDIR"

tests run-tests tests-clean:
	$(call in_conduits,$@)

tests-%:
	$(call in_conduits,$@)

run-tests-%:
	$(call in_conduits,$@)

example: all
	bin/gasnetcc --conduit=@CONDUIT@ -o word_count $(srcdir)/examples/word_count.c
	bin/gasnetrun_@CONDUIT@ -n 4 ./word_count $(srcdir)/LICENSE

check:
	MAKEFLAGS= $(srcdir)/tests/check

check-all:
	MAKEFLAGS= $(srcdir)/tests/check --all

dist:
	$(srcdir)/setup/dist gasnet-rs-@VERSION@

clean: tests-clean
	rm -f built built.* word_count lib/libgasnet* lib/libam* bin/gasnetrun* bin/amudprun other/amudp/amudprun* \
	  bin/gasnet-info bin/gasnet_trace

distclean: clean
	rm -rf Makefile config.status config.program gasnet_config.h @CONDUIT_DIRECTORIES@ other/amudp target
