"""nmon files, from Linux and AIX."""
