import numpy as np
import pytest

from darksignal_cli.errors import InputError
from darksignal_cli.io.curves import read_redshift_curve


@pytest.mark.parametrize(
    "text",
    [
        "# n(z) of bin 1\n0.1 1\n0.3 4\n0.5 2\n",
        "\ufeffz,nz\r\n0.1,1,\r\n0.3,4,\r\n,,\r\n0.5,2,\r\n",
        "z;nz\n0.5;2\n0.3;4\n0.1;1\n",
        "z_low\tz_high\tn\n0\t0.2\t0.2\n0.2\t0.4\t0.8\n0.4\t0.6\t0.4\n",
    ],
)
def test_a_redshift_distribution_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "nz.txt").write_bytes(text.encode())
    np.testing.assert_allclose(read_redshift_curve(tmp_path / "nz.txt"), [[0.1, 0.3, 0.5], [1, 4, 2]])


@pytest.mark.parametrize(
    "text",
    ["", "1 0.1\n4 0.3\n2 0.5\n", "nz,z\n1,0.1\n2,0.3\n", "0.1 1 5\n0.3 4 6\n", "0,1;1\n0,3;4\n", "0.1 nan\n0.3 4\n"],
)
def test_an_ambiguous_one_is_refused(tmp_path, text):
    (tmp_path / "nz.txt").write_text(text)
    with pytest.raises(InputError, match=r"nz\.txt"):
        read_redshift_curve(tmp_path / "nz.txt")
