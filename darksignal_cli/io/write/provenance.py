"""Provenance as FITS header cards."""

import json
from typing import Any

from darksignal_cli.core.results import Provenance


def provenance_cards(provenance: Provenance) -> dict[str, Any]:
    cards: dict[str, Any] = {
        "DSVERS": provenance.versions["darksignal-cli"],
        "DSSEED": str(provenance.seed),
        "DSMETHOD": provenance.options.get("method", {}).get("name"),
        "DSOPTS": json.dumps(provenance.options),
    }
    for number, file in enumerate(provenance.files, 1):
        cards |= {f"DSIN{number}": f"{file.role}: {file.path.name}", f"DSSHA{number}": file.sha256}
    return cards
