"""Judge a table of outcomes on a schema corpus: `thresholds.py TABLE.json LEAST_PASSED`."""

import json
import sys
from pathlib import Path

outcomes = json.loads(Path(sys.argv[1]).read_text())["native"]
faults = [f"{outcomes[kind]} {kind}" for kind in ("let invalid through", "crashed", "timed out") if outcomes[kind]]
if outcomes["passed"] < int(sys.argv[2]):
    faults.append(f"{outcomes['passed']} passed, of at least {sys.argv[2]}")
if faults:
    sys.exit("; ".join(faults))
