"""The table of what normalising each region costs."""

from collections.abc import Mapping, Sequence

from darksignal_cli.grading.region_means import MOCKS, NormalisationCost
from darksignal_cli.reports.document import Table, interval


def cost_table(costs: Mapping[str, Sequence[NormalisationCost]]) -> Table:
    rows = [
        (f"{name} {cost.band.label}".strip(), interval(cost.transfer), interval(cost.power_kept))
        for name, by_band in costs.items()
        for cost in by_band
    ]
    caption = (
        f"Against one mean for the whole footprint, on {MOCKS} mocks. Every method loses this, and it is not gated."
    )
    return Table("Signal left after normalising each region", ["Band", "Transfer", "Power kept"], rows, caption)
