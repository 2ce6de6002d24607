# A build in the source tree lives in target/build. Without `./configure`, it takes the defaults.
GOALS := all install example check dist clean distclean

.PHONY: $(GOALS)
.NOTPARALLEL:

$(GOALS): target/build/Makefile
	@$(MAKE) --no-print-directory -C target/build $@

target/build/Makefile:
	./configure
