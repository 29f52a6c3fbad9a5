"""Moved: import from the modules named here."""

from darksignal_cli.io.formats.detect import open_rows as open_rows
