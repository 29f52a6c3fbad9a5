"""Moved: import from the modules named here."""

from darksignal_cli.io.load.assemble import MIN_PIXELS_PER_TEMPLATE as MIN_PIXELS_PER_TEMPLATE
from darksignal_cli.io.load.assemble import pixels_needed as pixels_needed
