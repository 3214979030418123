"""Draws docs/performance.svg from the table that schemas.py writes with `--json`. Needs matplotlib.

python benchmarks/plot.py TABLE.json
"""

import json
import sys
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

ROWS = {
    "first p50": "First mask, median",
    "first mean": "First mask, mean",
    "cold mean": "Cold token, mean",
    "cold p99": "Cold token, p99",
    "warm mean": "Warm token, mean",
    "request mean": "Whole request, mean",
}

if __name__ == "__main__":
    table = json.loads(Path(sys.argv[1]).read_text())
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fixed", "font.size": 10})
    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for offset, engine, colour in ((-0.2, "native", "#1f6fb5"), (0.2, "llguidance", "#b0b0b0")):
        times = [table[engine][row] for row in ROWS]
        bars = axes.barh([i + offset for i in range(len(ROWS))], times, 0.38, color=colour, label=engine)
        axes.bar_label(bars, [f"{time:,.{int(time < 100)}f}" for time in times], padding=3)
    axes.set(xscale="log", xlim=(0.1, 40_000), xlabel="Microseconds (log scale; less is better)")
    axes.set_yticks(range(len(ROWS)), ROWS.values())
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center right", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs/performance.svg", metadata={"Date": None, "Creator": None})
