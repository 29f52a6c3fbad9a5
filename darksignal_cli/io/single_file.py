"""Moved: import from the modules named here."""

from darksignal_cli.io.load.single_file import read_single_file as read_single_file
