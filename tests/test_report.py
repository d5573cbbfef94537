"""cuguard report, on journals that real compiles wrote."""

import json
import os
import subprocess

import pytest
from kernels import FP16, PLAIN, TYPO
from prometheus_client.parser import text_string_to_metric_families

from devtools.store import COMMAND, ROOT


@pytest.fixture
def fleet(box, toolkit):
    """Three hosts, the last with another toolkit, and some lines that are no records."""
    steps = [
        {"source": source, "name": name} for source, name in [(PLAIN, "plain.cu"), (FP16, "half.cu"), (TYPO, "typo.cu")]
    ]
    for rank, version in enumerate(["12.4", "12.4", "12.6"]):
        records = box.compile_all(toolkit(version).nvrtc, steps, env={"RANK": str(rank)}).records
        lines = [json.dumps(record | {"host": f"node{rank}", "caller": 'lib"a\\\n.so'}) for record in records]
        box.write(f"fleet/node{rank}/a.jsonl", "\r\n".join([*lines, "", '{"level": "info"}', "[1]", lines[0][:50]]))
    return box.folder / "fleet"


def test_the_summary(fleet, cuguard):
    summary = json.loads(cuguard("report", fleet, fleet / "node0", "--json").stdout)
    assert summary["compiles"] == {"ok": 3, "repaired": 3, "failed": 3, "deliberate": 0}
    assert [summary[key] for key in ("hosts", "processes", "ranks", "skipped_lines")] == [3, 3, 3, 9]
    assert [(cause["rule"], cause["count"]) for cause in summary["causes"]] == [
        ("no-known-cause", 3),
        ("missing-header", 2),
        ("missing-header", 1),
    ]
    assert summary["odd_hosts"] == [{"host": "node2", "part": "NVRTC", "has": ["12.6"], "most_have": ["12.4"]}]
    assert sorted((kernel["program"], kernel["compiles"]) for kernel in summary["repeated"]) == [
        ("half.cu", 3),
        ("plain.cu", 3),
        ("typo.cu", 3),
    ]
    seconds = [kernel["seconds"] for kernel in summary["slowest"]]
    assert seconds == sorted(seconds, reverse=True) and sum(seconds) == pytest.approx(summary["callers"][0]["seconds"])
    shown = cuguard("report", fleet, "--show", summary["causes"][0]["example"]).stdout
    assert "out[0] = no_such_name;" in shown and shown.count("typo.cu: failed") == 1
    assert "node2: NVRTC 12.6, where most have 12.4" in cuguard("report", fleet).stdout


def test_exit_codes(fleet, cuguard):
    statuses = [
        cuguard("report", *more).status for more in ([fleet], [fleet, "--check"], [fleet, "--show", "none"], ["gone"])
    ]
    assert statuses == [0, 1, 1, 2]


def test_prometheus_and_the_trace(fleet, cuguard, box):
    text = cuguard("report", fleet, "--prometheus", "-", "--trace", "trace.json").stdout
    samples = {
        (s.name, *s.labels.values()): s.value for family in text_string_to_metric_families(text) for s in family.samples
    }
    assert samples["cuguard_compiles", "failed"] == samples["cuguard_findings", "missing-header"] == 3
    assert samples["cuguard_compile_seconds", 'lib"a\\\\n.so'] > 0
    events = json.loads((box.folder / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["name"].split(" pid")[0] for event in events if event["ph"] == "M"] == [
        f"rank {n} on node{n}" for n in range(3)
    ]
    first, second = [event for event in events if event["ph"] == "X"][:2]
    assert first["ts"] < first["ts"] + first["dur"] <= second["ts"] + 1


def test_a_million_records_fit_in_100_mb(box, toolkit):
    line = json.dumps(box.compile(toolkit("12.4").nvrtc, PLAIN, []).record | {"source_hash": "%032x"}) + "\n"
    with open(box.folder / "big.jsonl", "w") as journal:
        journal.writelines(line % (number // 2) for number in range(1_000_000))

    script = '"$0" report --json big.jsonl >summary.json'
    child = subprocess.Popen(["sh", "-c", f"ulimit -d 100000 && {script}", COMMAND], cwd=box.folder)
    assert child.wait() == 0 and json.loads((box.folder / "summary.json").read_text())["compiles"]["ok"] == 1_000_000
    os.remove(box.folder / "big.jsonl")


def test_a_journal_of_format_1_stays_readable(cuguard):
    summary = json.loads(cuguard("report", ROOT / "tests/formats/journal-1.jsonl", "--json").stdout)
    assert summary["compiles"] == {"ok": 1, "repaired": 1, "failed": 1, "deliberate": 0}
    assert (summary["skipped_lines"], summary["refused_loads"]["repaired"], summary["unguarded"]) == (0, 1, 1)
