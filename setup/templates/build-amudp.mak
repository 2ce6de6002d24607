# Written by configure. Chapel and UPC++ make udp's launcher here, and then move or copy it.
.PHONY: all amudprun amudprun-host
all: amudprun
amudprun amudprun-host:
	@$(MAKE) --no-print-directory -C ../.. all
	cp --remove-destination ../../bin/gasnetrun $@
