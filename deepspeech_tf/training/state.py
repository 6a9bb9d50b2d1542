"""What a run remembers beside its variables, and what may change when it resumes."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from typing import Any

from deepspeech_tf.artifacts.checkpoints import Checkpoint
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.encoder import changed_encoder_flags
from deepspeech_tf.config.recipe import OptimizerConfig
from deepspeech_tf.config.settings import changed_flags, known_fields
from deepspeech_tf.config.training import WatchingConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.timeline import PlanStart
from deepspeech_tf.text.subwords import subwords_of

log = logging.getLogger(__name__)


Scores = Mapping[str, float]
# Hardly a word is right above this, and the WER moves by chance while the model goes on learning.
_TELLING_WER = 0.9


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
    yardstick: str
    """The dev set and the metric that `best_score` was measured by."""
    step: int = 0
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

    def restart_best(self, yardstick: str, metric: str, kept: dict[int, Scores]) -> None:
        self.yardstick, self.best_step, self.best_score = yardstick, None, None
        for step in sorted(kept):
            self.consider(step, kept[step], metric)

    def is_out_of_patience(self, config: WatchingConfig) -> bool:
        return self.evaluations_since_best >= (config.early_stop_patience or math.inf)


def resumed_state(checkpoint: Checkpoint, fresh: RunState, is_best_lost: bool) -> RunState:
    """The saved state, adapted aloud to the corpus and settings that `fresh` was made from."""
    plan = PlanStart(**known_fields(checkpoint.state["plan"], PlanStart))
    state = RunState(**{**known_fields(checkpoint.state, RunState), "plan": plan})
    names = {"corpus": "The corpus", "batch_size": "--batch_size", "seed": "--random_seed"}
    names |= {"speed_reach": "--speed_perturbation", "batch_seconds": "--batch_seconds"}
    changes = [
        f"{name} changed from {getattr(state.plan, field)} to {getattr(fresh.plan, field)}"
        for field, name in names.items()
        if getattr(state.plan, field) != getattr(fresh.plan, field)
    ]
    if changes:
        log.warning("%s, so a new epoch starts.", "; ".join(changes))
        # The broken epoch is begun again, so a total in epochs still has work to do.
        epoch = math.floor(state.plan.epochs_done(state.step))
        state.plan = dataclasses.replace(fresh.plan, step=state.step, epoch=epoch)
    if state.yardstick != fresh.yardstick:
        if state.best_step is not None:
            log.warning("The dev set or --best_metric changed, so the best is chosen anew.")
    elif is_best_lost:
        log.warning("The best checkpoint, step %s, is lost, so it is chosen anew.", state.best_step)
        state.yardstick = "a checkpoint that is lost"
    if state.yardstick != fresh.yardstick:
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
        raise UserError(
            f"{folder} holds a different model: {'; '.join(differences)}. To resume, give the same "
            f"flags as before. To build on it, use a new --checkpoint_dir and --init_from={folder}."
        )
