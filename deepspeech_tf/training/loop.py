"""The outer loop: plain Python around a compiled step, up to an absolute step number."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deepspeech_tf.artifacts import checkpoints
from deepspeech_tf.artifacts.checkpoints import BackgroundSaver
from deepspeech_tf.artifacts.frozen_weights import FrozenWeights
from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.data.plan import SCORING_SECONDS_PER_ROW
from deepspeech_tf.errors import TrainingStopped
from deepspeech_tf.loading.pipeline import distributed_batches, reading
from deepspeech_tf.loading.schedule import BatchSchedule
from deepspeech_tf.training.health import PlateauWatch, StepHealth
from deepspeech_tf.training.reporter import Reporter
from deepspeech_tf.training.run_data import RunData
from deepspeech_tf.training.settings import TrainConfig
from deepspeech_tf.training.state import RunState, total_steps
from deepspeech_tf.training.training_model import TrainingModel
from deepspeech_tf.training.update import optimizer
from deepspeech_tf.training.update.step import TRIAL
from deepspeech_tf.training.validation import DevPass, Selection, Validator, criterion

log = logging.getLogger(__name__)


class Loop:
    """Every worker runs the same loop. The chief alone has a reporter, and saves."""

    def __init__(
        self,
        config: TrainConfig,
        data: RunData,
        workers: Workers,
        model: TrainingModel,
        state: RunState,
        stops: StopRequests,
        frozen: FrozenWeights | None,
        trained_on: TrainingRecord,
    ) -> None:
        self._frozen, self._trained_on = frozen, trained_on
        self._config, self._data, self._workers = config, data, workers
        self._objective, self._variables = model.objective, model.variables
        self._state, self._stops, self._folder = state, stops, Path(config.checkpoint_dir)
        self._schedule = BatchSchedule(data.train.utterances, state.plan)
        self._total = state.total = total_steps(state.plan, config)
        self._steps = range(state.step + 1, self._total + 1)
        shares = config.accumulation_steps * workers.strategy.num_replicas_in_sync
        self._trials, sizes = self._schedule.worst_batches(shares), self._schedule.sizes
        self._dataset = distributed_batches(
            workers.strategy,
            data.train,
            model.encoder.front_end,
            self._schedule.rows_at,
            self._steps,
            sizes.fixed_rows,
            config.accumulation_steps,
            self._trials,
            config.loader_processes,
        )
        self._step = model.train_step(self._dataset.element_spec, sizes.most_rows)
        self._health = StepHealth(data.train.utterances, config.max_rejected_share)
        warmup = config.warmup_steps + config.head_only_steps
        is_pretrained = bool(config.pretrained)
        self._plateau = PlateauWatch(data.train.utterances, self._total, warmup, is_pretrained)
        self._reporter: Reporter | None = None
        self._saver = BackgroundSaver(self._folder, config.max_to_keep)
        self._last_save = time.monotonic()

    @functools.cached_property
    def _validator(self) -> Validator:
        config, data = self._config, self._data
        size = config.batch_size
        if config.batch_seconds:
            size = math.ceil(config.batch_seconds / SCORING_SECONDS_PER_ROW)
        part_size = -(-size // config.accumulation_steps)
        # Without a dev set, the sample transcripts come from the training set.
        watched = data.dev or dataclasses.replace(data.train, augmenter=None)
        rows = config.dev_batch_size or part_size
        scorer = DevPass(self._workers.strategy, self._objective, watched, rows)
        return Validator(scorer, self._variables, self._workers)

    @functools.cached_property
    def _selection(self) -> Selection:
        return Selection(
            self._validator,
            self._variables,
            self._workers,
            self._stops,
            folder=self._config.checkpoint_dir,
            metric=self._config.best_metric,
            max_unread_share=self._config.max_rejected_share,
        )

    def run(self) -> None:
        config, state = self._config, self._state
        with self._saver, contextlib.ExitStack() as stack:
            if self._workers.cluster.is_chief:
                reporter = Reporter(
                    config,
                    self._folder,
                    state,
                    self._total,
                    self._variables,
                    lambda: self._validator.samples(),
                )
                self._reporter = stack.enter_context(reporter)
            if state.step:  # A signal may have cut its evaluation short.
                self._renew_stale_best()
                self._finish_step(None, is_saved=True)
            if self._steps and not state.is_out_of_patience(config):
                batches = stack.enter_context(reading(self._dataset))
                self._try_worst_batch(batches)
                self._run_steps(batches)
        if state.is_out_of_patience(config):
            log.info("Stopped early, as the model no longer improves (--early_stop_patience).")

    def _renew_stale_best(self) -> None:
        config, state = self._config, self._state
        is_stale = state.criterion != criterion(config.best_metric, self._data.dev_utterances)
        if not is_stale or self._is_evaluation_due():  # One that is due renews it anyway.
            return
        if self._data.dev is None:
            state.restart_best("", config.best_metric, {})
        elif scores := self._selection.evaluate(state):
            state.consider(state.step, scores, config.best_metric)
        self._save()
        self._stop_for(self._stops.agreed)

    def _try_worst_batch(self, batches: Iterator[Any]) -> None:
        """Run out of memory now, if ever."""
        self._stops.expect_progress()
        seconds = self._schedule.durations.max()
        log.info("Trying the largest batch first, with clips of up to %.1f s.", seconds)
        for _ in self._trials:
            self._step(itertools.islice(batches, self._config.accumulation_steps), TRIAL, 1.0)

    def _run_steps(self, batches: Iterator[Any]) -> None:
        config, state = self._config, self._state
        for step in self._steps:
            self._stops.expect_progress()
            if self._reporter:
                self._reporter.before_step(step)
            rate = optimizer.learning_rate(config, step, self._total, state.plateaus)
            parts = itertools.islice(batches, config.accumulation_steps)
            encoder_rate = rate * optimizer.encoder_share(config, step)
            report = self._step(parts, step, rate, self._stops.flags, encoder_rate)
            state.step = step
            batch = self._schedule.rows_at(step).indices
            fault = self._health.inspect(report, batch, state)
            if self._reporter:
                self._plateau.observe(step, float(report.losses["ctc_loss"]), batch)
                self._reporter.after_step(
                    report, rate, float(self._schedule.durations[batch].sum())
                )
            if fault:
                self._save()
                raise fault
            self._finish_step(self._stops.adopt(report.signals))
            if state.is_out_of_patience(config):
                return

    def _finish_step(self, stop_signal: int | None, is_saved: bool = False) -> None:
        """Evaluate, save and stop, as each is due."""
        config, state = self._config, self._state
        must_save = not is_saved and (
            state.step % config.checkpoint_steps == 0
            or state.step == self._total
            or time.monotonic() - self._last_save >= config.checkpoint_secs
        )
        if must_save or stop_signal:  # First, as an evaluation can run out of memory.
            self._save()
        self._stop_for(stop_signal)
        if not self._is_evaluation_due():
            self._saver.raise_if_failed()
            return
        self._saver.wait()  # The evaluation may read the checkpoints, or be killed for memory.
        best_before = (state.criterion, state.best_step)
        if scores := self._selection.evaluate(state):
            state.record_evaluation(scores, config.best_metric, config)
            if self._reporter:
                self._reporter.after_evaluation(scores, is_best=state.best_step == state.step)
        has_news = best_before != (state.criterion, state.best_step)
        is_ending = self._stops.agreed or state.is_out_of_patience(config)
        if has_news or is_ending or (scores and (must_save or is_saved)):
            self._save()
        self._stop_for(self._stops.agreed)

    def _stop_for(self, signal: int | None) -> None:
        if signal:
            raise TrainingStopped(signal, self._state.step)

    def _is_evaluation_due(self) -> bool:
        step, interval = self._state.step, self._config.eval_steps
        if self._data.dev is None or self._state.evaluated_step >= step:
            return False
        is_regular = step % interval == 0 if interval else self._schedule.ends_epoch(step)
        return is_regular or step >= self._total

    def _save(self) -> None:
        if self._workers.cluster.is_chief:
            self._saver.wait()  # So that memory never holds two copies.
            state = self._state
            checkpoint = checkpoints.Checkpoint(
                state.step,
                state.best_step,
                self._data.spec,
                state.to_json(),
                self._variables.arrays(),
                self._frozen,
                self._trained_on,
            )
            self._saver.start(checkpoint)
        self._last_save = time.monotonic()
