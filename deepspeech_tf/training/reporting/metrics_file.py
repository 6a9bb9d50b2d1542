"""`metrics.jsonl`: one JSON object a line, flushed as written."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path

from deepspeech_tf.files import atomic_file, explain_write_errors


class MetricsFile:
    def __init__(self, path: Path, is_past: Callable[[int, bool], bool]) -> None:
        """Keeps the earlier lines for which `is_past(step, is_dev)`; the rest will be run again."""
        self._path = path
        earlier = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
        with atomic_file(path) as file:
            for line in earlier:
                try:
                    record = json.loads(line)
                    if is_past(record["step"], "dev_wer" in record):
                        file.write(line + "\n")
                except (ValueError, KeyError, TypeError):
                    continue  # A line that a kill or a full disk cut short.

    def write(self, step: int, values: Mapping[str, float]) -> None:
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}
        with explain_write_errors(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **finite}) + "\n")
