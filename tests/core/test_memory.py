import re

import pytest

from darksignal_cli.core import memory


def test_maps_too_large_for_the_memory_are_refused_with_an_nside_that_then_runs(cli, small, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 4_000_000)
    command = ["inject", *small.arguments, "--mocks", 2, "--jobs", 1]
    refused = cli(*command)
    assert refused.status == 2 and "Injecting" not in refused.err
    assert cli(*command, *re.search(r"would fit with (--nside \d+)", refused.err)[1].split()).status == 0


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "900", "job/memory.stat": "anon 200\nfile 600", "job/step/memory.max": "max"},
        ),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": "900", "memory/job/memory.stat": "total_rss 200"}),
    ],
)
def test_a_batch_jobs_limit_counts(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    assert memory.available_memory() == 700
