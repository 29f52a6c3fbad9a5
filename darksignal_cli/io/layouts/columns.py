"""What a column is, judged by the name that surveys give it."""

import re
from typing import Literal

DATA_COLUMNS = ("COUNTS", "CONTRAST")
KIND_BY_COLUMN = {
    **dict.fromkeys(["WEIGHT_SYS", "WEIGHT_SYSTOT", "WEIGHT", "WEIGHTS"], "weight"),
    "SELECTION": "selection",
}
PIXEL_COLUMNS = ("PIXEL", "HPXPIXEL", "HPIX")
OTHER_PIXEL_COLUMN = re.compile(r"(HP?X?_?|HEAL|I)?PIX(EL)?S?(_?(ID|INDEX|NUM|RING|NEST(ED)?|\d+))*|HPX")
# Galaxies: DESI's target classes, and TXPipe's maps of each bin.
TRACER = re.compile(r"ALL|(LRG|ELG|QSO|BGS|MWS|STD|SCND|COUNTS|CONTRAST|(WEIGHTED_)?NGAL)(_\w+)?|DELTA(_\d+)?")
# Other tracers of the density field: lensing, the infrared background and the Sunyaev-Zel'dovich effect.
SIGNAL = re.compile(r"(.*[\W_])?(KAPPA|CONVERGENCE|LENSING|CIB|YSZ|COMPTON_Y)([\W_\d].*)?")
NEVER_TEMPLATES = (*DATA_COLUMNS, *KIND_BY_COLUMN, "MASK", "CORRECTED", "PREDICTION")
FLAGS = re.compile(r"(\w+_)?(FLAGS?|MASKBITS|BITMASK|BITS|BAD|VETO)")
ONLY_IF_NAMED = re.compile(
    r"RA|DEC|REGION|PHOTSYS|ROW|ID|INDEX|__INDEX_LEVEL_\d+__|UNNAMED:.*|\w+_MASK|(WEIGHT|PREDICTION|SELECTION)_\w+|"
    f"{FLAGS.pattern}|{OTHER_PIXEL_COLUMN.pattern}"
)
# DESI's depths, which are inverse variances of flux.
DEPTH = re.compile(r"(PSF|GAL)DEPTH_\w+")
# What cannot be zero where a survey has observed.
NEVER_ZERO = re.compile(r"DEPTH|MAG_?LIM|PSF_?SIZE|SEEING|FWHM|AIRMASS|EXPTIME|EXPOSURE_TIME")
OBSERVING = re.compile(rf"{NEVER_ZERO.pattern}|SKY|NOBS|NEXP|COVERAGE|SCAN|CALIB|(?<![A-Z])M10")
FOREGROUND = re.compile(r"EBV|DUST|EXTINCTION|REDDENING|STAR|STELLAR|HALPHA|(?<![A-Z])(N?HI|SFD|MCS)(?![A-Z])")


def template_role(name: str) -> Literal["foreground", "observing", "signal", "unknown"]:
    if SIGNAL.fullmatch(name):
        return "signal"
    return "observing" if OBSERVING.search(name) else "foreground" if FOREGROUND.search(name) else "unknown"
