"""What the chief shows and records of a run: progress, `metrics.jsonl` and TensorBoard."""

import contextlib
import json
import logging
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from deepspeech_tf.artifacts import run_folder
from deepspeech_tf.progress import Progress
from deepspeech_tf.storage.atomic import atomic_file, explain_write_errors
from deepspeech_tf.training.settings import WatchingConfig
from deepspeech_tf.training.state import RunState
from deepspeech_tf.training.update.step import StepReport
from deepspeech_tf.training.update.variables import RunVariables

log = logging.getLogger(__name__)

_SMOOTHING = 0.9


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
    """TensorBoard's events. On Windows, tf.summary fails in a folder whose name is not ASCII."""

    def __init__(self, folder: Path, is_past: Callable[[int, bool], bool]) -> None:
        """Keeps the earlier events for which `is_past(step, is_dev)`, so each step shows once."""
        self._folder = folder
        with explain_write_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            # Each start trims the file before it, so only the last can run ahead.
            if last := max(folder.glob("events.out.tfevents.*"), default=None):
                _trim(last, is_past)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._write([Event(wall_time=time.time(), file_version="brain.Event:2")])

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self._add(step, (scalar_pb(tag, np.float32(value)) for tag, value in values.items()))

    def histograms(self, step: int, values: Mapping[str, tf.Tensor]) -> None:
        self._add(step, (histogram_pb(tag, value.numpy()) for tag, value in values.items()))

    def transcripts(self, step: int, pairs: list[tuple[str, str]]) -> None:
        # TensorBoard renders Markdown, in which an indented block is shown as it is.
        blocks = (
            f"    reference:  {_one_line(r)}\n    transcript: {_one_line(t)}" for r, t in pairs
        )
        self._add(step, [text_pb("samples", "\n\n".join(blocks))])

    @contextlib.contextmanager
    def profiling(self) -> Iterator[None]:
        with tf.profiler.experimental.Profile(str(self._folder)):
            yield

    def _add(self, step: int, summaries: Iterable[Any]) -> None:
        self._write(Event(wall_time=time.time(), step=step, summary=each) for each in summaries)

    def _write(self, events: Iterable[Any]) -> None:
        with explain_write_errors(self._folder), self._path.open("ab") as file:
            for event in events:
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


class Reporter(contextlib.ExitStack):
    def __init__(
        self,
        config: WatchingConfig,
        folder: Path,
        state: RunState,
        total_steps: int,
        variables: RunVariables,
        samples: Callable[[], list[tuple[str, str]]],
    ) -> None:
        super().__init__()
        self._config, self._state = config, state
        self._variables, self._samples = variables, samples

        def is_past(step: int, is_dev: bool) -> bool:
            return step <= (state.evaluated_step if is_dev else state.step)

        self._metrics = MetricsFile(folder / run_folder.METRICS_FILE, is_past)
        self._summaries = Summaries(folder / run_folder.TENSORBOARD_FOLDER, is_past)
        self._progress = self.enter_context(Progress("Training", total_steps, "step", state.step))
        self._profiler = self.enter_context(contextlib.ExitStack())
        self._clock = time.monotonic()
        self._recent_audio = self._recent_seconds = 0.0

    def before_step(self, step: int) -> None:
        self._clock = time.monotonic()
        if self._config.profile_steps[:1] == (step,):
            self._profiler.enter_context(self._summaries.profiling())

    def after_step(self, report: StepReport, rate: float, audio_seconds: float) -> None:
        config, step, smoothed = self._config, self._state.step, self._state.smoothed_losses
        self._recent_audio = _SMOOTHING * self._recent_audio + audio_seconds
        self._recent_seconds = _SMOOTHING * self._recent_seconds + time.monotonic() - self._clock
        if config.profile_steps[1:] == (step,):
            self._profiler.close()
        losses = {name: float(value) for name, value in report.losses.items()}
        if report.is_finite and report.utterances:
            for name, value in losses.items():
                smoothed[name] = _SMOOTHING * smoothed.get(name, value) + (1 - _SMOOTHING) * value
        speed = self._recent_audio / self._recent_seconds
        others = {
            "epoch": self._state.plan.epochs_done(step),
            "learning_rate": rate,
            "gradient_norm": float(report.gradient_norm),
            "clipped_gradient_norm": float(report.clipped_gradient_norm),
            "audio_seconds_per_second": speed,
        }
        if self._variables.loss_scale is not None:
            others["loss_scale"] = float(report.loss_scale)

        shown_loss = smoothed.get("loss", losses["loss"])
        self._progress.advance(note=f"loss {shown_loss:.3f}, {speed:,.0f} s of audio/s")
        if step % config.log_steps == 0:
            batch = {"utterances": int(report.utterances), "audio_seconds": round(audio_seconds, 6)}
            self._metrics.write(step, losses | others | batch | {"skipped": not report.is_finite})
        if step % (config.summary_steps or config.log_steps) == 0:
            averages = {f"{name}_average": value for name, value in smoothed.items()}
            self._summaries.scalars(step, _under("train", losses | averages | others))
        if config.sample_steps and step % config.sample_steps == 0:
            self._summaries.transcripts(step, self._samples())
        if config.histogram_steps and step % config.histogram_steps == 0 and report.is_finite:
            self._describe_variables(step, report)

    def after_evaluation(self, scores: dict[str, float], is_best: bool) -> None:
        step = self._state.step
        self._metrics.write(step, scores)
        self._summaries.scalars(step, {k.replace("_", "/", 1): v for k, v in scores.items()})
        extra = "".join(f", {k[4:-4]} PER {v:.2%}" for k, v in scores.items() if k.endswith("_per"))
        log.info(
            "Step %d, epoch %.4g: dev loss %.3f, WER %.2f%%, CER %.2f%%%s%s",
            step,
            self._state.plan.epochs_done(step),
            scores["dev_loss"],
            100 * scores["dev_wer"],
            100 * scores["dev_cer"],
            extra,
            " (best)" if is_best else "",
        )

    def _describe_variables(self, step: int, report: StepReport) -> None:
        for kind, tensors in (
            ("weights", self._variables.trainable),
            ("gradients", report.gradients),
        ):
            self._summaries.histograms(step, _under(kind, tensors))
            norms = {name: float(tf.norm(tensor)) for name, tensor in tensors.items()}
            self._summaries.scalars(step, _under(f"{kind}_norm", norms))
        factors = {name: float(factor) for name, factor in report.larc_factors.items()}
        self._summaries.scalars(step, _under("larc_factor", factors))


def _under(section: str, values: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return {f"{section}/{name}": value for name, value in values.items()}
