"""Saves the logs of each scenario, or of those named, as FOLDER/SCENARIO.json."""

import json
import sys
import tempfile
from pathlib import Path

import anyio

from tests.folds.scenarios import SCENARIOS, record

folder, *names = sys.argv[1:]
Path(folder).mkdir(parents=True, exist_ok=True)
for name in names or SCENARIOS:
    with tempfile.TemporaryDirectory() as scratch:
        logs = anyio.run(record, name, scratch)
    Path(folder, f"{name}.json").write_text(json.dumps(logs, indent=1, ensure_ascii=False))
