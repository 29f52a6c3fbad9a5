from my_corrector import fit

import darksignal_cli as ds


def test_it_keeps_to_the_interface():
    ds.check_corrector(fit)


def test_it_keeps_the_signal_on_a_simulated_world():
    # For your own survey, pass ds.load("counts.fits", "templates.fits") in place of the flat world.
    result = ds.controls(ds.FlatWorld(), fit)
    assert result.verdict == "PASS", result.reason
