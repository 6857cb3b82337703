"""Commands for the Makefile and for the notebooks' set-up cell."""
