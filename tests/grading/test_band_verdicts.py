import pytest

from darksignal_cli.core.results import Estimate, Verdict
from darksignal_cli.geometry.bands import Band
from darksignal_cli.grading.band_verdicts import band_verdicts
from darksignal_cli.grading.gates import GateResult

LOW, HIGH = Band(2, 10, 50, ""), Band(10, 30, 400, "")
VERDICTS = {verdict[0]: verdict for verdict in Verdict}


@pytest.mark.parametrize(
    ("overall", "gates", "withheld", "expected"),
    [
        ("I", [("data", LOW, "I"), ("data", HIGH, "P")], [], "IP"),
        ("I", [("data", LOW, "I"), ("data", None, "I")], [], "II"),
        ("I", [("data", LOW, "P"), ("data", HIGH, "P")], [HIGH], "PI"),
        ("I", [("data", LOW, "P"), ("data", HIGH, "P")], [], "II"),
        ("I", [("tracer", Band(8, 30, 400, ""), "I")], [], "II"),
        ("F", [("data", LOW, "F"), ("data", HIGH, "I")], [], "FI"),
        ("F", [("data", None, "F"), ("data", LOW, "I"), ("data", HIGH, "P")], [], "FP"),
        ("F", [("data", None, "F"), ("data", LOW, "P"), ("data", HIGH, "P")], [], "FF"),
        ("F", [("strong", None, "F"), ("data", LOW, "I"), ("data", HIGH, "P")], [], "FF"),
        ("F", [], [], "FF"),
    ],
)
def test_each_band_answers_to_its_own_gates_and_to_those_of_all_scales(overall, gates, withheld, expected):
    results = [
        GateResult("", "", band, Estimate(0, 0, 0), "max", 0, VERDICTS[v], id=f"{of}.x") for of, band, v in gates
    ]
    found = band_verdicts([LOW, HIGH], VERDICTS[overall], results, withheld)
    assert "".join(each.verdict[0] for each in found) == expected
