"""Moved: import from the modules named here."""

from darksignal_cli.io.write.correction import write_correction as write_correction
