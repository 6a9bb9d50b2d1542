"""Setting a run up, or picking one up where it stopped."""

import contextlib
import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

import tensorflow as tf

from deepspeech_tf.artifacts import checkpoints, run_folder
from deepspeech_tf.artifacts.run_config import run_config, write_config
from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.cluster.discovery import find_cluster
from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.tf_errors import explained_failures
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.config.settings import given_settings, settings_of, warn_of_idle_settings
from deepspeech_tf.config.training import PER_HOST, TrainConfig
from deepspeech_tf.errors import TrainingStopped, UserError
from deepspeech_tf.loading.timeline import first_plan, total_steps
from deepspeech_tf.training.assembly import Assembly
from deepspeech_tf.training.first_weights import load_first_weights, pretrained_weights
from deepspeech_tf.training.frozen_start import FrozenNetwork
from deepspeech_tf.training.inputs import Inputs, read_inputs
from deepspeech_tf.training.loop import Loop
from deepspeech_tf.training.selection import yardstick
from deepspeech_tf.training.state import (
    RunState,
    require_resumable,
    resumed_state,
)

log = logging.getLogger(__name__)

_MEMORY_CURE = (
    "Raise --accumulation_steps, lower --batch_size, --batch_seconds, "
    "--dev_batch_size or --max_duration, or use "
    "--precision=mixed_float16."
)


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """`best_score` is the dev set's `best_metric` at `best_step`; both are None without one."""

    step: int
    best_step: int | None
    best_score: float | None


def train(config: TrainConfig) -> TrainResult:
    """Train up to the config's total, resuming whatever `checkpoint_dir` holds.

    A setting that `config` was not given is the stored run's, or else that of `init_from`.
    Raises TrainingStopped, after saving, on SIGTERM or SIGINT.
    """
    return train_as_configured(run_config(**given_settings(config)))


def train_as_configured(config: TrainConfig) -> TrainResult:
    warn_of_idle_settings(config)
    folder = Path(config.checkpoint_dir)
    _require_apart(config.init_from, folder)
    cluster = find_cluster(config.worker_port)
    with contextlib.ExitStack() as stack:
        stops = stack.enter_context(StopRequests())
        if cluster.is_chief:
            stack.enter_context(run_folder.locked(folder))
        latest = checkpoints.read_latest(folder)
        source = (
            checkpoints.read_best(config.init_from) if config.init_from and not latest else None
        )
        inputs = read_inputs(
            config,
            latest.spec if latest else None,
            cluster.is_chief,
            source.spec if source else None,
            functools.partial(require_resumable, latest, config) if latest else None,
        )
        # Before signals are deferred, as this may be a long download.
        weights, names = pretrained_weights(inputs.spec.model, latest or source)

        stack.enter_context(explained_failures(_MEMORY_CURE, cluster.has_peers))
        if cluster.has_peers:
            stops.expect_progress(config.worker_timeout)
        if config.deterministic:
            tf.config.experimental.enable_op_determinism()
        workers = Workers(cluster, config)
        stops.defer()
        stops.expect_progress()
        measure = yardstick(config.best_metric, inputs.dev_utterances)
        state = RunState(
            first_plan(inputs.train.utterances, config, config.speed_perturbation), measure
        )
        workers.require_agreement(_shared_facts(config, inputs, state, workers, latest or source))
        former_best = None
        if latest:
            if latest.best_step is not None and latest.state["yardstick"] != measure:
                _require_most_dev_rows(inputs, config.max_rejected_share)
                former_best = latest.best_step
            state = resumed_state(latest, state, config, _is_best_lost(latest, folder))
        lacks_weights = latest and latest.frozen and not latest.frozen.path.exists()
        if state.yardstick == measure and _is_finished(state, config) and not lacks_weights:
            log.info("This run is finished, at step %d. A larger total continues it.", state.step)
        else:
            assembly = Assembly(workers.strategy, inputs.spec, config, workers.on_gpu)
            _announce(assembly, workers)
            with_prior = config.output_bias == "label_prior"
            load_first_weights(
                assembly, inputs.train, weights, latest, source, with_label_prior=with_prior
            )
            start = latest or source
            record = TrainingRecord.of(inputs.train.utterances, start.trained_on if start else None)
            del latest, source, start
            if cluster.is_chief:
                checkpoints.set_aside_after(folder, state.step)
                if former_best is not None:
                    checkpoints.keep_former_best(folder, former_best)
                write_config(folder, config, inputs.spec)
            unchanging = [name for name in names if name not in assembly.variables.weights]
            network = FrozenNetwork(weights, unchanging, workers)
            frozen = network.stored_in(folder)
            if inputs.spec.model.is_cached:
                inputs = network.cached(inputs, config.encoder_cache_dir, stops)
            del network, weights
            try:
                Loop(config, inputs, workers, assembly, state, stops, frozen, record).run()
            except TrainingStopped:
                workers.exchange("saved")
                raise
        # A worker that left before the chief had saved could get the whole job killed.
        workers.exchange("saved")
    return TrainResult(state.step, state.best_step, state.best_score)


def _require_apart(init_from: str | None, folder: Path) -> None:
    if init_from:
        source = Path(init_from).resolve()
        if folder.resolve().is_relative_to(source) or (
            source.is_file() and source.parent == folder.resolve()
        ):
            raise UserError("--init_from is never written to: give a --checkpoint_dir outside it.")


def _is_best_lost(latest: checkpoints.Checkpoint, folder: Path) -> bool:
    best = latest.best_step
    return best is not None and best != latest.step and not checkpoints.read_step(folder, best)


def _require_most_dev_rows(inputs: Inputs, max_share: float) -> None:
    """A disk that is away at a restart must not pass for a new dev set."""
    rows = len(inputs.dev_utterances) + inputs.dev_rows_left_out
    if inputs.dev_rows_left_out > max(max_share * rows, 1):
        raise UserError(
            f"{inputs.dev_rows_left_out} of the {rows} rows of --dev_files cannot be read, so the "
            "best would be chosen anew on the rest: check the corpus's disk, or go on with "
            "--max_rejected_share=1."
        )


def _is_finished(state: RunState, config: TrainConfig) -> bool:
    is_evaluated = not config.dev_files or state.evaluated_step == state.step
    has_all_steps = state.step >= total_steps(state.plan, config)
    return (has_all_steps and is_evaluated) or state.is_out_of_patience(config)


def _shared_facts(
    config: TrainConfig,
    inputs: Inputs,
    state: RunState,
    workers: Workers,
    start: checkpoints.Checkpoint | None,
) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    for setting in settings_of(TrainConfig):
        if setting.name not in PER_HOST:
            value = getattr(config, setting.name)
            facts[f"--{setting.name}"] = bool(value) if setting.rule.is_path else value
    # A pretrained model is known by its weights, and each host has its own place for their states.
    del facts["--encoder_cache_dir"]
    facts["--pretrained"] = inputs.spec.model.weights_id
    return facts | {
        "the training corpus": state.plan.corpus,
        "the dev corpus": state.yardstick,
        "the alphabet": "|".join(inputs.spec.alphabet.symbols),
        "the replacements": repr(inputs.spec.text.replacements),
        "the phoneme set": " ".join(inputs.spec.phonemes.symbols),
        "the list of devices": " ".join(workers.devices),
        "the checkpoint to start from": start and f"step {start.step}",
    }


def _announce(assembly: Assembly, workers: Workers) -> None:
    parameters = sum(each.shape.num_elements() for each in assembly.variables.trainable.values())
    log.info(
        "%s parameters to train, on %d x %s, with %s.",
        f"{parameters:,}",
        workers.strategy.num_replicas_in_sync,
        "GPU" if workers.on_gpu else "CPU",
        assembly.encoder.describe(workers.on_gpu),
    )
