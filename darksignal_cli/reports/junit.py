"""A verdict and its gates as JUnit XML, which CI systems show as tests."""

from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from darksignal_cli.reports.document import printable


def render_junit(content: Mapping[str, Any], allow_inconclusive: bool) -> str:
    """From a graded result as JSON. The file fails exactly when the exit status does."""
    outcomes = {"PASS": None, "FAIL": "failure", "INCONCLUSIVE": "skipped" if allow_inconclusive else "failure"}
    cases = [("darksignal", "verdict", outcomes[content["verdict"]], f"{content['verdict']}: {content['reason']}")]
    for gate in content["gates"]:
        band = f" at {gate['band']['label']}" if gate["band"] else ""
        # A gate may be undecided, or even broken, without failing the run: the verdict above carries that.
        failed = gate["verdict"] == content["verdict"] == "FAIL"
        outcome = None if gate["verdict"] == "PASS" else "failure" if failed else "skipped"
        value = "hidden" if gate["estimate"]["value"] is None else f"{gate['estimate']['value']:.3g}"
        name = f"{gate['quantity']}{band} {'≤' if gate['side'] == 'max' else '≥'} {gate['limit']:g}"
        cases.append((f"darksignal.{gate['control']}", name, outcome, f"{gate['verdict']}: the estimate is {value}"))

    counts = {
        name: str(sum(case[2] == kind for case in cases))
        for name, kind in (("failures", "failure"), ("skipped", "skipped"))
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", counts, name="darksignal", tests=str(len(cases)), errors="0")
    for owner, name, outcome, message in cases:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(owner), name=printable(name))
        if outcome:
            ElementTree.SubElement(case, outcome, message=printable(message))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"
