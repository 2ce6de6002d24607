# A build in the source tree lives in target/build. Without `./configure`, it takes the defaults.
MODES := seq par parsync
TEST_GOALS := $(foreach goal,tests run-tests,$(goal) $(MODES:%=$(goal)-%) $(MODES:%=$(goal)-installed-%)) tests-clean
GOALS := all $(MODES) install uninstall example check check-all $(TEST_GOALS) dist clean

.PHONY: $(GOALS) distclean
.NOTPARALLEL:

$(GOALS): target/build/Makefile
	@$(MAKE) --no-print-directory -C target/build $@

distclean: target/build/Makefile
	@$(MAKE) --no-print-directory -C target/build $@
	rm -f *-conduit/Makefile *-conduit/*.mak *-conduit/testgasnet *-conduit/testtools
	rm -rf udp-conduit mpi-conduit ucx-conduit

target/build/Makefile:
	./configure
