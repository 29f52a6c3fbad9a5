import itertools

import numpy as np
import pytest

import darksignal_cli as ds
from darksignal_cli.experiments.conformance import conformance

CALLS = itertools.count()


def column(train, target, *, seed):
    return np.zeros((len(target), 1))


def logarithm(train, target, *, seed):
    return np.full(len(target), np.log(train.values + 1.1).mean() if train.multiplicative else 0.0)


def stateful(train, target, *, seed):
    return np.full(len(target), 1e-3 * next(CALLS))


def centres_in_place(train, target, *, seed):
    if train.templates.flags.writeable:
        train.templates[:] -= 1
    return np.zeros(len(target))


def ignores_the_target(train, target, *, seed):
    return np.zeros(len(train))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("corrector", "failed"),
    [
        (column, {"shape", "prediction on unseen pixels"}),
        (logarithm, {"finite values"}),
        (stateful, {"repeatability"}),
        (centres_in_place, {"inputs left unchanged"}),
        (ignores_the_target, {"prediction on unseen pixels"}),
    ],
)
def test_each_check_catches_its_own_fault(corrector, failed):
    assert {check.name for check in conformance(corrector) if check.problem} == failed
    with pytest.raises(AssertionError, match=min(failed)):
        ds.check_corrector(corrector)


def test_the_command_gives_a_verdict(cli, tmp_path):
    (tmp_path / "unseeded.py").write_text("import numpy\ndef fit(a, b, *, seed): return numpy.random.rand(len(b))")
    assert cli("check", "--method", "linear").status == 0
    ran = cli("check", "--method", "unseeded:fit")
    assert (ran.status, "use the seed given" in ran.out) == (1, True)
