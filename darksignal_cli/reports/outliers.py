"""The table of outlying pixels."""

from darksignal_cli.reports.document import Table, number
from darksignal_cli.statistics.outliers import Outliers


def outlier_table(outliers: Outliers, detail: bool = False) -> Table:
    rows = [
        (
            str(each.pixel),
            number(each.longitude, 2),
            number(each.latitude, 2),
            number(each.contrast, 2),
            f"{each.sigmas:+.0f}",
        )
        for each in outliers.worst
    ]
    caption = (
        f"The worst {len(rows)} of {outliers.count:,}, which add {outliers.variance_share:.1%} to the variance. "
        "Angles are degrees in the frame of the data; on a flat map they are the column and the row."
    )
    return Table("Outlying pixels", ["Pixel", "Longitude", "Latitude", "Contrast", "σ"], rows, caption, detail=detail)
