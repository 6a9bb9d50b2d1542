"""What a run remembers beside its variables, and what may change when it resumes."""

import dataclasses
import hashlib
import logging
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.checkpoints import Checkpoint
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.artifacts.training_record import row_checksums
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import CannotResume
from deepspeech_tf.loading.schedule import PlanStart, _batch_sizes
from deepspeech_tf.model.encoder_config import changed_encoder_flags
from deepspeech_tf.settings import changed_flags, known_fields
from deepspeech_tf.text.subwords import subwords_of
from deepspeech_tf.training.settings import (
    DEFAULT_EPOCHS,
    DEFAULT_MIN_STEPS,
    OptimizerConfig,
    RunConfig,
    TrainConfig,
    WatchingConfig,
)
from deepspeech_tf.training.update.optimizer import learning_rate

log = logging.getLogger(__name__)


Scores = Mapping[str, float]
# Hardly a word is right above this, and the WER moves by chance while the model goes on learning.
_TELLING_WER = 0.9
# Above this during warm-up, a model has hardly begun, and a flat CER is no sign that it is done.
_MUTE_CER = 0.5
# Below this share of --learning_rate, a run polishes what it knows and learns little that is new.
_LEAST_RATE_TO_LEARN = 0.1


def _rank(metric: str, score: float | None, cer: float | None) -> tuple[float, float]:
    """Lower is better. CER breaks the ties of WER."""
    if score is None:
        return math.inf, math.inf
    if metric != "wer":
        return score, 0.0
    return min(score, _TELLING_WER), math.inf if cer is None else cer


@dataclasses.dataclass
class RunState:
    plan: PlanStart
    criterion: str
    """The dev set and the metric that `best_score` was measured by."""
    step: int = 0
    total: int = 0
    """The step at which the run was to end."""
    evaluated_step: int = 0
    best_step: int | None = None
    best_score: float | None = None
    best_cer: float | None = None
    evaluations_since_best: int = 0
    plateaus: int = 0
    skipped_in_a_row: int = 0
    smoothed_losses: dict[str, float] = dataclasses.field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def record_evaluation(self, scores: Scores, metric: str, config: OptimizerConfig) -> None:
        """Take in the dev scores of a step on the schedule, which also count towards patience."""
        self.evaluated_step = self.step
        is_better = self.consider(self.step, scores, metric)
        is_mute = metric != "loss" and scores["dev_cer"] > _MUTE_CER
        if is_mute and self.step <= config.warmup_steps:
            return  # A tiny corpus has many epochs before its model writes much.
        waited = self.evaluations_since_best = 0 if is_better else self.evaluations_since_best + 1
        if config.lr_schedule == "plateau" and waited and waited % config.plateau_patience == 0:
            self.plateaus += 1

    def consider(self, step: int, scores: Scores, metric: str) -> bool:
        """Say whether `step` beats the best. One that equals it takes its place all the same."""
        score, cer = scores[f"dev_{metric}"], scores["dev_cer"]
        ours, best = _rank(metric, score, cer), _rank(metric, self.best_score, self.best_cer)
        if ours <= best:
            self.best_step, self.best_score, self.best_cer = step, score, cer
        return ours < best

    def restart_best(self, criterion: str, metric: str, kept: dict[int, Scores]) -> None:
        self.criterion, self.best_step, self.best_score = criterion, None, None
        for step in sorted(kept):
            self.consider(step, kept[step], metric)

    def is_out_of_patience(self, config: WatchingConfig) -> bool:
        return self.evaluations_since_best >= (config.early_stop_patience or math.inf)


def _saved_state(checkpoint: Checkpoint) -> RunState:
    plan = PlanStart(**known_fields(checkpoint.state["plan"], PlanStart))
    return RunState(**{**known_fields(checkpoint.state, RunState), "plan": plan})


def _taking_over(plan: PlanStart, state: RunState) -> PlanStart:
    """The broken epoch is begun again, so a total in epochs still has work to do."""
    epoch = math.floor(state.plan.epochs_done(state.step))
    return dataclasses.replace(plan, step=state.step, epoch=epoch)


def require_resumable(
    checkpoint: Checkpoint, config: TrainConfig, spec: ModelSpec, rows: Sequence[Utterance]
) -> None:
    require_same_model(checkpoint.spec, spec, config.checkpoint_dir)
    require_room_to_learn(checkpoint, config, rows)


def require_room_to_learn(
    checkpoint: Checkpoint, config: TrainConfig, rows: Sequence[Utterance]
) -> None:
    """Refuse to resume on a changed corpus from which the run would learn next to nothing."""
    former, checksums = checkpoint.trained_on.corpus, row_checksums(rows)
    if np.array_equal(former, checksums):
        return
    state, plan = _saved_state(checkpoint), first_plan(rows, config, config.speed_perturbation)
    if not len(former) and plan.corpus == state.plan.corpus:
        return
    total = total_steps(_taking_over(plan, state), config)
    steps_left, is_extended = total - state.step, total_steps(state.plan, config) > state.total
    rate = learning_rate(config, max(state.step + 1, config.warmup_steps), total, state.plateaus)
    is_rate_raised = is_extended and not config.decay_steps and config.lr_schedule != "plateau"
    if steps_left <= 0 or state.is_out_of_patience(config):
        reason = "is finished"
    elif np.isin(checksums, former).all():
        return  # A clip that is lost must not keep a run from its last steps.
    elif rate < _LEAST_RATE_TO_LEARN * config.learning_rate and not is_rate_raised:
        reason = f"has lowered its learning rate to {rate:.2g}"
    elif steps_left < min(plan.steps_per_epoch, state.step) and not is_extended:
        reason = "has less than an epoch left"
    else:
        return
    raise CannotResume(
        f"The corpus has changed, but the run in {config.checkpoint_dir} {reason}, so it would not "
        "learn from it. To build on the run, use a new --checkpoint_dir and "
        f"--init_from={config.checkpoint_dir}."
    )


def resumed_state(
    checkpoint: Checkpoint, fresh: RunState, config: RunConfig, is_best_lost: bool
) -> RunState:
    """The saved state, adapted aloud to the corpus and settings that `fresh` was made from."""
    state = _saved_state(checkpoint)
    names = {"corpus": "The corpus", "batch_size": "--batch_size", "seed": "--random_seed"}
    names |= {"speed_reach": "--speed_perturbation", "batch_seconds": "--batch_seconds"}
    changes = [
        f"{name} changed from {getattr(state.plan, field)} to {getattr(fresh.plan, field)}"
        for field, name in names.items()
        if getattr(state.plan, field) != getattr(fresh.plan, field)
    ]
    if changes:
        state.plan = _taking_over(fresh.plan, state)
        if state.step < total_steps(state.plan, config):
            log.warning("%s, so a new epoch starts.", "; ".join(changes))
    if state.criterion != fresh.criterion:
        if state.best_step is not None:
            log.warning("The dev set or --best_metric changed, so the best is chosen anew.")
    elif is_best_lost:
        log.warning("The best checkpoint, step %s, is lost, so it is chosen anew.", state.best_step)
        state.criterion = "a checkpoint that is lost"
    if state.criterion != fresh.criterion:
        state.evaluations_since_best = 0
    return state


def require_same_model(saved: ModelSpec, wanted: ModelSpec, folder: object) -> None:
    differences = changed_encoder_flags(saved.model, wanted.model)
    differences += changed_flags(saved.text.as_flags(), wanted.text.as_flags())
    differences += changed_flags(*({"subwords": subwords_of(m.alphabet)} for m in (saved, wanted)))
    if dict(saved.text.replacements) != dict(wanted.text.replacements):
        differences.append("--replacements_path has other replacements")
    for name in ("alphabet", "phonemes"):
        before, after = getattr(saved, name).symbols, getattr(wanted, name).symbols
        if before != after:
            gained, lost = sorted({*after} - {*before}), sorted({*before} - {*after})
            change = (
                f"gained {gained[:20]} and lost {lost[:20]}" if gained or lost else "changed order"
            )
            differences.append(f"the {name} {change}")
    if differences:
        raise CannotResume(
            f"{folder} holds a different model: {'; '.join(differences)}. To resume it, give only "
            "--checkpoint_dir. To build on it, use a new --checkpoint_dir and "
            f"--init_from={folder}."
        )


def fingerprint(utterances: Sequence[Utterance]) -> str:
    """Names a corpus by its rows, and not by where it is mounted."""
    digest = hashlib.sha256()
    for row in utterances:
        key = (os.path.basename(row.audio), row.offset, round(row.duration or 0, 2), row.text)
        digest.update(ascii(key).encode())
    return f"{len(utterances)} utterances, {digest.hexdigest()[:16]}"


def first_plan(utterances: Sequence[Utterance], config: RunConfig, speed_reach: float) -> PlanStart:
    size, seconds = config.batch_size, config.batch_seconds
    steps = len(_batch_sizes(utterances, size, seconds, speed_reach).ordered)
    corpus = fingerprint(utterances)
    return PlanStart(corpus, size, config.random_seed, speed_reach, steps, batch_seconds=seconds)


def total_steps(plan: PlanStart, config: RunConfig) -> int:
    if config.max_steps:
        return config.max_steps
    steps = plan.step + ((config.epochs or DEFAULT_EPOCHS) - plan.epoch) * plan.steps_per_epoch
    return steps if config.epochs else max(steps, DEFAULT_MIN_STEPS)
