"""Which format a file is in."""

from darksignal_cli.io.formats.rows import open_rows as open_rows
