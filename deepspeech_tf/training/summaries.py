"""The files that a run's figures go to: `metrics.jsonl` and TensorBoard's events."""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import tensorflow as tf
from tensorboard.plugins.histogram.summary_v2 import histogram_pb

from deepspeech_tf.storage.atomic import atomic_file, explain_write_errors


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


class Summaries:
    def __init__(self, folder: Path, is_past: Callable[[int, bool], bool]) -> None:
        """Keeps the earlier events for which `is_past(step, is_dev)`, so each step shows once."""
        self._folder = folder
        with _explain_errors(folder):
            # Each start trims the file before it, so only the last can run ahead.
            if last := max(folder.glob("events.out.tfevents.*"), default=None):
                _trim(last, is_past)
            self._writer = tf.summary.create_file_writer(str(folder))

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._writing(step):
            for tag, value in values.items():
                tf.summary.scalar(tag, value)

    def histograms(self, step: int, values: Mapping[str, tf.Tensor]) -> None:
        with self._writing(step):
            for tag, value in values.items():
                # tf.summary.histogram would take 240 bytes of memory for each weight.
                summary = histogram_pb(tag, value.numpy())
                tf.summary.experimental.write_raw_pb(summary.SerializeToString())

    def transcripts(self, step: int, pairs: list[tuple[str, str]]) -> None:
        # TensorBoard renders Markdown, in which an indented block is shown as it is.
        blocks = (
            f"    reference:  {_one_line(r)}\n    transcript: {_one_line(t)}" for r, t in pairs
        )
        with self._writing(step):
            tf.summary.text("samples", "\n\n".join(blocks))

    @contextlib.contextmanager
    def profiling(self) -> Iterator[None]:
        with tf.profiler.experimental.Profile(str(self._folder)):
            yield

    @contextlib.contextmanager
    def _writing(self, step: int) -> Iterator[None]:
        with _explain_errors(self._folder), self._writer.as_default(step):  # Flushes on leaving.
            yield


@contextlib.contextmanager
def _explain_errors(folder: Path) -> Iterator[None]:
    with explain_write_errors(folder):
        try:
            yield
        except tf.errors.OpError as error:
            raise OSError(error.message.splitlines()[0].rpartition("; ")[2]) from error


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)


def _trim(path: Path, is_past: Callable[[int, bool], bool]) -> None:
    with (
        atomic_file(path, binary=True) as file,
        tf.io.TFRecordWriter(str(file.name)) as writer,
        contextlib.suppress(tf.errors.DataLossError),
    ):
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            event = tf.compat.v1.Event.FromString(record)
            is_dev = any(value.tag.startswith("dev/") for value in event.summary.value)
            if is_past(event.step, is_dev):
                writer.write(record)
