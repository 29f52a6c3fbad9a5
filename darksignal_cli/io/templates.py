"""Moved: import from the modules named here."""

from darksignal_cli.io.load.templates import informative_templates as informative_templates
