"""What each command shows, in a terminal or on a page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from darksignal_cli import Estimate, Verdict
from darksignal_cli.plugin import Document, Figure, Notes, Section, Table, number
from darksignal_tau import figures
from darksignal_tau.audit import Audit
from darksignal_tau.evaluation import Evaluation, RivalScores
from darksignal_tau.grading import sentence
from darksignal_tau.predict import UNTRUSTED, Flag, Predictions
from darksignal_tau.reproduce import Reproduction
from darksignal_tau.results import Graded
from darksignal_tau.scores import CMB_LIMIT, Scores
from darksignal_tau.train import Trained, TrainResult

SHOWN_PREDICTIONS = 40
SCORE_COLUMNS = ["Condition", "Verdict", "Scatter", "Bias", "Slope", "90% coverage", "Worst bin"]
ASIDE = "For comparison: no part of the verdict."
FLAGS = {
    Flag.EDGE: "near an end of the training range, where τ may lie further out than the interval says",
    Flag.SEEN: "the model was trained or calibrated on this box, so it is no test of the model",
    Flag.OUT_OF_RANGE: "the estimate lies outside the training range of τ",
    Flag.OTHER_COSMOLOGY: "simulated in a cosmology outside those that the model was trained on",
    Flag.UNFAMILIAR: "unlike the training cubes. Check units, the slices' order, noise, the cut and the cosmology",
}
ERRORS_CAPTION = "Nine boxes in ten should lie inside their intervals. Each panel has its own scale."

SCOPE = "an estimator of τ, on cubes like those that it was trained and tested on"


def reproduction_figures(result: Reproduction) -> dict[str, Figure]:
    """By file name."""
    studies = [result.full, result.cut]
    examples = {"Full": result.full.example, "Cut": result.cut.example}
    cosmologies = [each for study in studies for each in (study, study.other_cosmology, study.paper.other_cosmology)]
    noisy = [each for study in studies for each in (*study.noisy, study.ska)]
    return {
        "slices": Figure("One box", partial(figures.slices, examples, result.inputs.geometry["redshifts"])),
        **_training_figures(studies),
        "cosmology": Figure("Another cosmology", partial(figures.errors, cosmologies, 3), ERRORS_CAPTION),
        "noise": Figure("White noise, and SKA-Low's", partial(figures.errors, noisy, 4), ERRORS_CAPTION),
    }


def reproduction_document(result: Reproduction) -> Document:
    studies = [result.full, result.cut]
    conditions = [each for study in studies for each in study.conditions]
    ska, paper = [study.ska for study in studies], [each for study in studies for each in study.paper.conditions]
    findings = [
        f"The scatter in τ is {_wedge_cost(studies, result.cut_scatter_ratio)}. The CMB's limit is {CMB_LIMIT}.",
        f"After {result.ska_hours:,g} hours of SKA-Low it is {_wedge_cost(ska, result.ska_cut_scatter_ratio)}.",
        f"For the paper's CNN, with the cosmology known, it is "
        f"{_wedge_cost([study.paper for study in studies], result.paper_cut_scatter_ratio)}.",
        *map(_against_rivals, studies),
    ]
    sections: list[Section] = [
        _scores_table("The estimator", conditions, "Shuffled labels pass by recovering nothing."),
        Notes("Findings", findings),
        replace(_scores_table("The paper's experiment: one cosmology, no noise", paper, ASIDE), detail=True),
        replace(_scores_table("Trained and tested with SKA-Low's beam and noise", ska, ASIDE), detail=True),
        *_rival_tables([*conditions, *ska, *(study.paper for study in studies)]),
        *map(_search_table, studies),
        *reproduction_figures(result).values(),
    ]
    return _graded(result, sections)


def training_document(result: TrainResult) -> Document:
    test, conditions = result.test, [result.test, *result.test.noisy]
    first: list[Section] = [_scores_table("The estimator", conditions), Notes("Findings", [_against_rivals(test)])]
    return _graded(
        result, [*first, *_rival_tables(conditions), _search_table(test), *_training_figures([test]).values()]
    )


def audit_document(result: Audit) -> Document:
    errors = Figure("Errors", partial(figures.errors, result.conditions, 2), ERRORS_CAPTION)
    return _graded(result, [_scores_table("The estimator", result.conditions), errors, _bins_figure(result.conditions)])


def prediction_document(result: Predictions) -> Document:
    predictions, counts = result.predictions, Counter(each.flag for each in result.predictions)
    untrusted, headline = sum(counts[flag] for flag in UNTRUSTED), f"Estimated τ for {len(predictions):,} cubes."
    if untrusted:
        headline = f"{untrusted:,} of {len(predictions):,} cubes lie outside what the model knows: do not use their τ."
    elif result.model_verdict is Verdict.FAIL:
        headline = "The model failed its own test: do not use these estimates."
    elif not result.trusted:
        headline = (
            "The model's own test was undecided. Once `tau audit` passes it on more boxes, give --allow-unproven."
        )
    elif len(predictions) == 1:
        headline = f"τ = {_ranged(predictions[0].tau, 5)}, with a {100 * result.level:g}% interval."
    rows = [
        (each.cube, *(number(value, 5) for value in vars(each.tau).values()), number(each.novelty, 2), str(each.flag))
        for each in sorted(predictions, key=lambda each: each.flag not in UNTRUSTED)[:SHOWN_PREDICTIONS]
    ]
    caption = f"{100 * result.level:g}% intervals, which hold for cubes made as the training suite was. "
    caption += result.assumes
    if len(predictions) > len(rows):
        caption += f" {len(rows)} are shown; --out and --json hold them all."
    sections: list[Section] = [
        Table("Estimates", ["Cube", "τ", "Low", "High", "Novelty", "Flag"], rows, caption),
        Notes("Flags", [f"{flag} ({counts[flag]:,}): {meaning}." for flag, meaning in FLAGS.items() if counts[flag]]),
    ]
    return Document(headline, sections, None if result.trusted else Verdict.INCONCLUSIVE, SCOPE)


def _graded(result: Graded, sections: Sequence[Section]) -> Document:
    gates = [
        Notes(title, [f"F{sentence(gate)[1:]}." for gate in result.gates if gate.verdict is verdict], detail=True)
        for verdict, title in ((Verdict.FAIL, "Broken gates"), (Verdict.INCONCLUSIVE, "Undecided gates"))
    ]
    closing = [Notes("Not tested", result.not_tested), Notes("Inputs", result.inputs.notes, detail=True)]
    return Document(result.reason, [*sections, *gates, *closing], result.verdict, SCOPE)


def _training_figures(studies: Sequence[Trained]) -> dict[str, Figure]:
    drawn = {
        "recovery": Figure("Recovery by fold", partial(figures.recovery, studies), "On the test set; a colour a fold."),
        "bins": _bins_figure(studies),
        "search": Figure("Loss against network size", partial(figures.search, studies), "Labelled by training loss."),
    }
    for study in studies:
        mode, caption = (
            study.model.card.mode,
            "A column a neuron, and a scale for each panel. Plain noise is no response.",
        )
        title = f"Inputs that most excite the {mode.title()} network"
        drawn[f"activations-{mode}"] = Figure(title, partial(figures.activations, study), caption)
    return drawn


def _bins_figure(tests: Sequence[Evaluation]) -> Figure:
    return Figure("Bias and scatter in ten bins of τ", partial(figures.bins, tests), "Bars are one standard deviation.")


def _scores_table(title: str, conditions: Sequence[Evaluation], remark: str = "") -> Table:
    rows = [(each.name, each.verdict, *_figures(each), f"{each.unfamiliar:.0%}") for each in conditions]
    caption = (
        f"On {conditions[0].boxes:,} test boxes. Worst bin is the lowest coverage in ten bins of τ. "
        f"Flagged is the share that `predict` calls unfamiliar. {remark}"
    )
    return Table(title, [*SCORE_COLUMNS, "Flagged"], rows, caption.strip())


def _rival_tables(conditions: Sequence[Evaluation]) -> list[Table]:
    rivals: dict[str, list[tuple[str, RivalScores | None]]] = {
        "Extra trees on each slice's standard deviation": [(each.name, each.baseline) for each in conditions],
        "The CNN alone": [(each.name, each.cnn) for each in conditions],
    }
    return [
        Table(
            title,
            [*SCORE_COLUMNS, "Estimator's scatter ÷ this"],
            [(name, rival.verdict, *_figures(rival), _ranged(rival.scatter_ratio)) for name, rival in rows if rival],
            ASIDE,
            detail=True,
        )
        for title, rows in rivals.items()
    ]


def _search_table(study: Trained) -> Table:
    rows = [
        (
            f"{trial.parameters:,}{' (chosen)' * (trial is study.chosen)}",
            f"{trial.design.blocks} from {trial.design.filters}",
            ", ".join(map(str, [*[trial.design.width] * trial.design.dense_layers, 20])),
            trial.design.loss.upper(),
            f"{trial.design.learning_rate:.2g}",
            f"{trial.loss_mean**0.5:.2%}",
        )
        for trial in sorted(study.trials, key=lambda trial: trial.parameters)
    ]
    columns = ["Parameters", "Blocks, filters", "Dense", "Loss", "Learning rate", "Validation error"]
    return Table(f"The search for {study.model.card.mode.title()}", columns, rows, detail=True)


def _against_rivals(test: Trained) -> str:
    assert test.baseline
    assert test.cnn
    return (
        f"On {test.model.card.mode.title()} the scatter is {_ranged(test.baseline.scatter_ratio)} times that of extra "
        f"trees, and {_ranged(test.cnn.scatter_ratio)} times the CNN's alone."
    )


def _wedge_cost(tests: Sequence[Evaluation], ratio: Estimate) -> str:
    full, cut = (each.scatter.value for each in tests)
    return f"{full:.5f} on Full and {cut:.5f} on Cut, a factor of {_ranged(ratio)}"


def _figures(scores: Scores) -> tuple[str, ...]:
    scatter, coverage = f"{scores.scatter_percent.value:.2f}%", f"{scores.coverage_90.value:.1%}"
    return (
        scatter,
        f"{scores.bias.value:+.5f}",
        number(scores.slope.value),
        coverage,
        f"{scores.lowest_bin_coverage:.0%}",
    )


def _ranged(estimate: Estimate, digits: int = 2) -> str:
    return "{} ({} to {})".format(*(number(value, digits) for value in vars(estimate).values()))
