"""Setting a run up, or picking one up where it stopped."""

import contextlib
import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from deepspeech_tf.artifacts import checkpoints, run_folder
from deepspeech_tf.artifacts.frozen_weights import FrozenWeights, Weights, store_frozen
from deepspeech_tf.artifacts.training_record import TrainingRecord
from deepspeech_tf.cluster.devices import explained_failures, gpu_memory
from deepspeech_tf.cluster.discovery import find_cluster
from deepspeech_tf.cluster.signals import StopRequests
from deepspeech_tf.cluster.workers import Workers
from deepspeech_tf.errors import TrainingStopped, UserError
from deepspeech_tf.loading.cached_states import CachedStates
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.settings import settings_of
from deepspeech_tf.training.first_weights import load_first_weights, pretrained_weights
from deepspeech_tf.training.loop import Loop
from deepspeech_tf.training.memory import memory_cure, require_room
from deepspeech_tf.training.resolver import Origins, write_config
from deepspeech_tf.training.run_data import RunData, read_run_data
from deepspeech_tf.training.settings import PER_HOST, TrainConfig
from deepspeech_tf.training.state import (
    RunState,
    first_plan,
    require_resumable,
    resumed_state,
    total_steps,
)
from deepspeech_tf.training.training_model import TrainingModel
from deepspeech_tf.training.validation import criterion

log = logging.getLogger(__name__)


def start(config: TrainConfig) -> RunState:
    """Train until the run ends, and return its last state."""
    folder = Path(config.checkpoint_dir)
    cluster = find_cluster(config.worker_port)
    with contextlib.ExitStack() as stack:
        stops = stack.enter_context(StopRequests())
        if cluster.is_chief:
            stack.enter_context(run_folder.locked(folder))
        latest = checkpoints.read_latest(folder)
        source = (
            checkpoints.read_best(config.init_from) if config.init_from and not latest else None
        )
        data = read_run_data(
            Origins(config, latest.spec if latest else None, source.spec if source else None),
            cluster.is_chief,
            functools.partial(require_resumable, latest, config) if latest else None,
        )
        # Before signals are deferred, as this may be a long download.
        weights = pretrained_weights(data.spec.model, latest or source)

        stack.enter_context(explained_failures(memory_cure(config), cluster.has_peers))
        if cluster.has_peers:
            stops.expect_progress(config.worker_timeout)
        if config.deterministic:
            tf.config.experimental.enable_op_determinism()
        workers = Workers(cluster, config)
        stops.defer()
        stops.expect_progress()
        measure = criterion(config.best_metric, data.dev_utterances)
        state = RunState(
            first_plan(data.train.utterances, config, config.speed_perturbation), measure
        )
        workers.require_agreement(_shared_facts(config, data, state, workers, latest or source))
        former_best = None
        if latest:
            if latest.best_step is not None and latest.state["criterion"] != measure:
                _require_most_dev_rows(data, config.max_rejected_share)
                former_best = latest.best_step
            state = resumed_state(latest, state, config, _is_best_lost(latest, folder))
        lacks_weights = latest and latest.frozen and not latest.frozen.path.exists()
        if state.criterion == measure and _is_finished(state, config) and not lacks_weights:
            log.info("This run is finished, at step %d. A larger total continues it.", state.step)
        else:
            replicas = workers.strategy.num_replicas_in_sync
            require_room(data.spec.model, config, replicas, gpu_memory())
            model = TrainingModel(workers.strategy, data.spec, config, workers.on_gpu)
            _announce(model, workers)
            with_prior = config.output_bias == "label_prior"
            load_first_weights(
                model, data.train, weights, latest, source, with_label_prior=with_prior
            )
            start = latest or source
            record = TrainingRecord.of(data.train.utterances, start.trained_on if start else None)
            frozen = latest.frozen if latest and not lacks_weights else None
            del latest, source, start
            if cluster.is_chief:
                checkpoints.set_aside_after(folder, state.step)
                if former_best is not None:
                    checkpoints.keep_former_best(folder, former_best)
                write_config(folder, config, data.spec)
            if data.spec.model.is_cached:
                data, frozen = _with_cached_states(data, weights, frozen, config, workers, stops)
            elif {*(frozen or ())} != (unchanging := model.variables.frozen).keys():
                arrays = ((name, variable.numpy()) for name, variable in unchanging.items())
                frozen = (
                    store_frozen(folder, arrays, writes=cluster.is_chief) if unchanging else None
                )
            del weights
            try:
                Loop(config, data, workers, model, state, stops, frozen, record).run()
            except TrainingStopped:
                workers.exchange("saved")
                raise
        # A worker that left before the chief had saved could get the whole job killed.
        workers.exchange("saved")
    return state


def _with_cached_states(
    data: RunData,
    weights: Weights,
    frozen: FrozenWeights | None,
    config: TrainConfig,
    workers: Workers,
    stops: StopRequests,
) -> tuple[RunData, FrozenWeights]:
    """Store the frozen encoder, unless it is `frozen` already, and run it where states lack."""
    cluster, encoder = workers.cluster, FrozenEncoder(data.spec.model, weights)
    folder = Path(config.checkpoint_dir)
    frozen = frozen or store_frozen(folder, encoder.own_weights(), writes=cluster.is_chief)
    states = CachedStates(config.encoder_cache_dir, encoder, frozen.digests())
    rows = [*data.train.utterances, *data.dev_utterances]
    work = states.fill(rows, encoder, cluster.index / max(len(cluster.addresses), 1))
    while True:  # Workers confer after each batch, so that one with less to do does not time out.
        is_done = next(work, True) is True
        stops.expect_progress()
        done, flags = zip(*workers.exchange([is_done, stops.flags]), strict=True)
        if signal := stops.adopt(np.any(flags, axis=0)):
            raise TrainingStopped(signal)
        if all(done):
            return data.reading(states), frozen


def _is_best_lost(latest: checkpoints.Checkpoint, folder: Path) -> bool:
    best = latest.best_step
    return best is not None and best != latest.step and not checkpoints.read_step(folder, best)


def _require_most_dev_rows(data: RunData, max_share: float) -> None:
    """A disk that is away at a restart must not pass for a new dev set."""
    rows = len(data.dev_utterances) + data.dev_rows_left_out
    if data.dev_rows_left_out > max(max_share * rows, 1):
        raise UserError(
            f"{data.dev_rows_left_out} of the {rows} rows of --dev_files cannot be read, so the "
            "best would be chosen anew on the rest: check the corpus's disk, or go on with "
            "--max_rejected_share=1."
        )


def _is_finished(state: RunState, config: TrainConfig) -> bool:
    is_evaluated = not config.dev_files or state.evaluated_step == state.step
    has_all_steps = state.step >= total_steps(state.plan, config)
    return (has_all_steps and is_evaluated) or state.is_out_of_patience(config)


def _shared_facts(
    config: TrainConfig,
    data: RunData,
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
    facts["--pretrained"] = data.spec.model.weights_id
    return facts | {
        "the training corpus": state.plan.corpus,
        "the dev corpus": state.criterion,
        "the alphabet": "|".join(data.spec.alphabet.symbols),
        "the replacements": repr(data.spec.text.replacements),
        "the phoneme set": " ".join(data.spec.phonemes.symbols),
        "the list of devices": " ".join(workers.devices),
        "the checkpoint to start from": start and f"step {start.step}",
    }


def _announce(model: TrainingModel, workers: Workers) -> None:
    parameters = sum(each.shape.num_elements() for each in model.variables.trainable.values())
    log.info(
        "%s parameters to train, on %d x %s, with %s.",
        f"{parameters:,}",
        workers.strategy.num_replicas_in_sync,
        "GPU" if workers.on_gpu else "CPU",
        model.encoder.describe(workers.on_gpu),
    )
