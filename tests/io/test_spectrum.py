import numpy as np
import pytest

import darksignal_cli as ds


@pytest.mark.parametrize(
    "text",
    [
        "1 3e-4\n2 2e-4\n3 1e-4\n",
        "\ufeffMy spectrum, 2024\r\nell,C_ell\r\n\r\n1,3e-4\r\n2,2e-4,\r\n3,1e-4\r\n,\r\n",
        '# ell cl\n"3";"1e-4"\n1;3e-4\n2;2e-4 # noted\n',
        "id cl error ell\na 3e-4 1 1\nb 2e-4 1 2\nc 1e-4 1 3\n",
        "nan\n3e-4\n2e-4\n1e-4",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "cl.txt").write_text(text)
    spectrum = ds.read_spectrum(tmp_path / "cl.txt")
    np.testing.assert_array_equal([spectrum.scales, spectrum.power], [[1, 2, 3], [3e-4, 2e-4, 1e-4]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1;0,3\n2;0,2\n", "line 1.*decimal points"),
        ("1 2 3\n2 3 4\n", "line 1.*found 3"),
        ("1 2\n2 oops\n", "line 2"),
        ("1 2\n2 -1\n", "not negative"),
        ("1 2\n1 3\n", "ascending"),
        ("ell,cl\nn/a,3\n2,2\n3,1\n", "line 2"),
        ("ell,cl\n#DIV/0!,3\n2,2\n3,1\n", "line 2"),
        ("ell\n2\n3\n", "found 1"),
        ("ell;cl\n2;3\n1.000;1\n", "thousands"),
        ("# ell D_ell\n2 3\n3 1\n", "C_ℓ itself"),
        ("words\n", "no table"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    (tmp_path / "cl.txt").write_text(text)
    with pytest.raises(ds.InputError, match=cause):
        ds.read_spectrum(tmp_path / "cl.txt")
