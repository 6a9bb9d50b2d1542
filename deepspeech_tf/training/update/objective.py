"""The terms of the loss: one for each CTC head, and one for consistency if it is asked for."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.loading.batches import Batch
from deepspeech_tf.model.ctc import CtcResult, ctc_loss
from deepspeech_tf.model.ctc_model import TEXT_HEAD, CtcModel
from deepspeech_tf.text.tokenizer import Tokenizer


@dataclasses.dataclass(frozen=True)
class Head:
    name: str
    labels: str
    alphabet: Tokenizer
    weight: float

    @property
    def loss_name(self) -> str:
        return "ctc_loss" if self.name == TEXT_HEAD else f"{self.name}_loss"


def heads_of(spec: ModelSpec, extra_weights: Sequence[float] = ()) -> list[Head]:
    """The transcript's head and, if they are given weights, the extra ones."""
    return [Head(TEXT_HEAD, "characters", spec.alphabet, 1.0)] + [
        Head(head.name, head.labels, spec.alphabet_of(head.labels), weight)
        for head, weight in zip(spec.model.heads, itertools.cycle(extra_weights), strict=False)
    ]


@dataclasses.dataclass(frozen=True)
class Objective:
    model: CtcModel
    heads: list[Head]
    on_gpu: bool
    ctc_form: str = "auto"
    consistency_weight: float = 0.0

    @property
    def view_count(self) -> int:
        return 2 if self.consistency_weight else 1

    @property
    def weights(self) -> dict[str, float]:
        """Of each term of the training loss, by its name in the logs."""
        weights = {head.loss_name: head.weight for head in self.heads}
        if self.consistency_weight:
            weights["consistency_loss"] = self.consistency_weight
        return weights

    def views(self, batch: Batch, global_batch_size: int) -> Batch:
        """The rows that a training step runs."""
        return both_views(batch, global_batch_size) if self.consistency_weight else batch

    def terms(
        self, views: Batch, logits: dict[str, tf.Tensor], frames: tf.Tensor
    ) -> tuple[list[CtcResult], dict[str, tf.Tensor]]:
        """Each term of `weights`, and the gradient of their weighted sum by each head's logits."""
        results = self.score(views, logits, frames)
        gradients = {head.name: results[head.name].gradient * head.weight for head in self.heads}
        terms = list(results.values())
        if self.consistency_weight:
            terms.append(consistency_loss(logits[TEXT_HEAD], frames, results[TEXT_HEAD].is_scored))
            gradients[TEXT_HEAD] += terms[-1].gradient * self.consistency_weight
        return terms, gradients

    def score(
        self, batch: Batch, logits: dict[str, tf.Tensor], frames: tf.Tensor
    ) -> dict[str, CtcResult]:
        """Each head's CTC, in the order of `heads`."""
        ctc = functools.partial(ctc_loss, form=self.ctc_form, on_gpu=self.on_gpu)
        return {
            h.name: ctc(logits[h.name], frames, *batch.labels[h.labels], blank=h.alphabet.blank)
            for h in self.heads
        }


def both_views(batch: Batch, global_batch_size: int) -> Batch:
    """Every row, and then every row again under its second masks and with dropout of its own."""
    times, bins, other_times, other_bins = batch.masks
    first = batch._replace(masks=(times, bins))
    second = batch._replace(
        masks=(other_times, other_bins), positions=batch.positions + global_batch_size
    )
    both: Batch = tf.nest.map_structure(lambda *views: tf.concat(views, 0), first, second)
    return both


def consistency_loss(logits: tf.Tensor, frames: tf.Tensor, is_scored: tf.Tensor) -> CtcResult:
    """For logits [time, rows, classes] of `both_views`: the KL divergence of each row from its
    other view, summed over its frames. The other view is a fixed target, and gets no gradient.
    """
    own = tf.nn.log_softmax(logits)
    other = tf.concat(tf.split(own, 2, axis=1)[::-1], axis=1)
    counts = ((tf.range(tf.shape(logits)[0])[:, None] < frames) & is_scored)[:, :, None]
    divergence = tf.where(counts, tf.exp(other) * (other - own), 0.0)
    gradient = tf.where(counts, tf.exp(own) - tf.exp(other), 0.0)
    return CtcResult(tf.reduce_sum(divergence, [0, 2]), is_scored, gradient)
