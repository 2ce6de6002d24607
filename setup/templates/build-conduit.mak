# Written by configure. One library serves every conduit and thread mode, so each goal builds it.
.PHONY: all seq par parsync
all seq par parsync:
	@$(MAKE) --no-print-directory -C .. all
