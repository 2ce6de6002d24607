# Written by configure. One library serves every conduit and thread mode, so each goal builds it.
srcdir = @SOURCE@
prefix = @PREFIX@
bindir = @BUILD@/bin
TESTS = testgasnet testtools
TEST_NODES = 2

.PHONY: all seq par parsync tests run-tests check clean tests-clean testgasnet testtools
.NOTPARALLEL:

all seq par parsync:
	@$(MAKE) --no-print-directory -C @BUILD@ all

compile = $(bindir)/gasnetcc --conduit=@CONDUIT@ --threads=$* $(MANUAL_DEFINES) $(MANUAL_CFLAGS) -o $1 \
  $(srcdir)/examples/$1.c $(MANUAL_LDFLAGS) $(MANUAL_LIBS)

testgasnet-%: all
	$(call compile,testgasnet)

testtools-%: all
	$(call compile,testtools)

testgasnet testtools tests: %: %-@MODE@

tests-%: testgasnet-% testtools-%
	@:

tests-installed-%:
	@$(MAKE) --no-print-directory bindir='$(prefix)/bin' tests-$*

# Runs those that are built.
run-tests:
	$(if $(wildcard $(TESTS)),,$(error no test is built here; make tests-par or tests-seq first))
	$(if $(wildcard $(filter testtools,$(TESTS))),./testtools)
	$(if $(wildcard $(filter testgasnet,$(TESTS))),$(bindir)/gasnetrun_@CONDUIT@ -n $(TEST_NODES) ./testgasnet)

run-tests-%: tests-%
	@$(MAKE) --no-print-directory run-tests

run-tests-installed-%:
	@$(MAKE) --no-print-directory bindir='$(prefix)/bin' run-tests-$*

check: run-tests-@MODE@

clean tests-clean:
	rm -f testgasnet testtools
