"""TensorBoard event files."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import tensorflow as tf
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from deepspeech_tf.files import atomic_file, explain_write_errors


class Summaries:
    def __init__(self, folder: Path, is_past: Callable[[int, bool], bool]) -> None:
        """Keeps the earlier events for which `is_past(step, is_dev)`, so each step shows once."""
        self._folder = folder
        earlier = sorted(folder.glob("events.out.tfevents.*"))
        if earlier:  # Each start trims the file before it, so only the last can run ahead.
            _trim(earlier[-1], is_past)
        self._path = folder / f"events.out.tfevents.{len(earlier):06d}.{int(time.time())}"
        with atomic_file(self._path, binary=True) as file:
            first = Event(wall_time=time.time(), file_version="brain.Event:2")
            RecordWriter(file).write(first.SerializeToString())

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self._write(step, [scalar_pb(tag, value) for tag, value in values.items()])

    def histograms(self, step: int, values: Mapping[str, tf.Tensor]) -> None:
        self._write(step, [histogram_pb(tag, value.numpy()) for tag, value in values.items()])

    def transcripts(self, step: int, pairs: list[tuple[str, str]]) -> None:
        # TensorBoard renders Markdown, in which an indented block is shown as it is.
        blocks = (
            f"    reference:  {_one_line(r)}\n    transcript: {_one_line(t)}" for r, t in pairs
        )
        self._write(step, [text_pb("samples", "\n\n".join(blocks))])

    @contextlib.contextmanager
    def profiling(self) -> Iterator[None]:
        with tf.profiler.experimental.Profile(str(self._folder)):
            yield

    def _write(self, step: int, summaries: list[object]) -> None:
        with explain_write_errors(self._path), self._path.open("ab") as file:
            for summary in summaries:
                event = Event(wall_time=time.time(), step=step, summary=summary)
                RecordWriter(file).write(event.SerializeToString())


def _one_line(text: str) -> str:
    return re.sub(r"\s+", " ", text)


def _trim(path: Path, is_past: Callable[[int, bool], bool]) -> None:
    with atomic_file(path, binary=True) as file, contextlib.suppress(tf.errors.DataLossError):
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            event = Event.FromString(record)
            is_dev = any(value.tag.startswith("dev/") for value in event.summary.value)
            if is_past(event.step, is_dev):
                RecordWriter(file).write(record)
