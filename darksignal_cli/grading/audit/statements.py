"""What an audit tested, left untested and assumed."""

from dataclasses import dataclass

from darksignal_cli.grading.audit.data_tier import DataEvidence
from darksignal_cli.grading.audit.weights_tier import WeightEvidence
from darksignal_cli.grading.controls.verdict import DEBIASED, OTHER_GATES, SCOPE, Controls, sky_sentence
from darksignal_cli.grading.gates import Gates
from darksignal_cli.grading.survey_setup import SurveySetup

NEGLIGIBLE_SD = 1e-5


@dataclass(frozen=True, eq=False)
class Statements:
    setup: SurveySetup
    limits: Gates
    weights: WeightEvidence
    data: DataEvidence | None
    graded: Controls | None
    declared: bool
    debiased: bool

    def tested(self) -> tuple[str, ...]:
        lines = ["That the weights are valid, and the most that they can have erased."]
        if data := self.data:
            lines += [
                "Trends with each template, in both tails, against the scatter of a clean sky.",
                f"Erasure and added power in each band, against {data.selections} selections that the data allow.",
            ]
        if self.graded:
            lines += [f"That {self.graded.method} reproduces the weights.", *self.graded.tested]
        return tuple(lines)

    def not_tested(self, some_scales: bool) -> tuple[str, ...]:
        lines = []
        if not self.data:
            lines.append("Whether contamination is left in the map, and what was in fact erased. That needs `data`.")
        if not self.graded:
            lines.append("The transfer itself, which only the corrector can give. That needs `method`.")
        if self.data and not self.graded:
            erasure, added = self.limits.max_unproved_deficit, self.limits.max_unproved_added_power
            lines.append(f"Erasure below {erasure:g}, and added power below {added:g} of the signal's.")
        if self.data:
            lines.append(
                "Contamination hidden by noisy templates, or in a shape that the default corrector cannot follow."
            )
        if self.weights.lost_variance > 0:
            lines.append(
                f"The weights' variation within the pixels audited: a variance of {self.weights.lost_variance:.2g}."
            )
        if some_scales:
            lines.append("Scales outside `lmin` and `lmax`.")
        return (*lines, "Contamination that no template traces.", SCOPE)

    def assumptions(self, signal_sd: float, sd_to_pass: float) -> tuple[str, ...]:
        setup, lines = self.setup, []
        if setup.survey is not None:
            lines.append(sky_sentence(setup.sky_summary()))
        else:
            stated = setup.assumed.spectrum or setup.assumed.signal_sd
            source = (
                ""
                if stated
                else " This is the low end of the range taken, 0.1 to 10 times that power; set yours with `spectrum`."
            )
            lines.append(
                f"The signal has an s.d. of {signal_sd:.3g} a pixel, and power {setup.recipe.spectrum.origin}.{source}"
            )
            if sd_to_pass > NEGLIGIBLE_SD:
                beyond = ", which no real sample reaches" if sd_to_pass > 2 else ""
                lines.append(f"The bound is within the gates only if that s.d. is above {sd_to_pass:.3g}{beyond}.")
        if self.declared and not self.data:
            lines.append("As declared: a least-squares fit to this sample, with every candidate template supplied.")
        if self.data:
            lines.append(
                "The templates hold no real signal that these tests miss, and none was picked for fitting the data."
            )
        if self.debiased:
            lines.append(DEBIASED)
        if self.limits != Gates():
            lines.append(OTHER_GATES)
        return tuple(dict.fromkeys([*lines, *(self.graded.assumptions if self.graded else ())]))
