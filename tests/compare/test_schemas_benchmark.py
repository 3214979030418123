import json
import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.slow
def test_the_benchmark_counts_each_outcome(tmp_path):
    cases = [
        {"schema": {"type": "integer"}, "valid": ["12"], "invalid": ["1.5"]},
        {"schema": {"type": "str"}},
        {"schema": {"type": "integer"}, "valid": ["1", "null"]},
        {"schema": {"type": "integer"}, "invalid": ["1"]},
        {"kind": "regex", "source": "a"},
    ]
    (tmp_path / "corpus.jsonl").write_text("\n".join(map(json.dumps, cases)))
    command = [sys.executable, ROOT / "benchmarks" / "schemas.py", "corpus.jsonl", "--json", "table.json"]
    subprocess.run(command, cwd=tmp_path, check=True)
    table = json.loads((tmp_path / "table.json").read_text())
    counts = {"schemas": 4, "passed": 1, "refused": 1, "blocked valid": 1, "let invalid through": 1, "timed": 1}
    for engine in ("native", "llguidance"):
        assert counts.items() <= table[engine].items()
        assert table[engine]["request mean"] == pytest.approx(table[engine]["first mean"] + table[engine]["cold mean"])
