"""The CTC heads, and each one's loss on a batch."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.model.ctc import ctc_loss
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.network import TEXT_HEAD, Network
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.training.batches import Batch


@dataclasses.dataclass(frozen=True)
class Head:
    name: str
    labels: str
    alphabet: Alphabet
    weight: float

    @property
    def loss_name(self) -> str:
        return "ctc_loss" if self.name == TEXT_HEAD else f"{self.name}_loss"


class HeadOutput(NamedTuple):
    """`losses` [batch] is 0 where `counts` is: on filler, and on rows without usable labels."""

    losses: tf.Tensor
    counts: tf.Tensor
    logits: tf.Tensor
    frames: tf.Tensor


class Objective:
    def __init__(
        self, network: Network, spec: ModelSpec, config: TrainConfig, on_gpu: bool
    ) -> None:
        self._network, self._form, self.on_gpu = network, config.ctc_form, on_gpu
        weights = config.extra_head_weights
        self.heads = [Head(TEXT_HEAD, "characters", spec.alphabet, 1.0)] + [
            Head(
                head.name, head.labels, spec.alphabet_of(head.labels), weights[index % len(weights)]
            )
            for index, head in enumerate(spec.model.heads)
        ]

    def __call__(self, batch: Batch, mode: Mode) -> dict[str, HeadOutput]:
        logits, frames = self._network(batch.features, batch.windows, mode=mode)
        outputs = {}
        for head in self.heads:
            labels = batch.labels[head.labels]
            counted = (batch.weights > 0) & (labels.lengths >= 0)
            losses, fits = ctc_loss(
                logits[head.name],
                frames,
                labels.ids,
                tf.maximum(labels.lengths, 0),
                blank=head.alphabet.blank,
                form=self._form,
                on_gpu=self.on_gpu,
            )
            counts = tf.cast(counted & fits, tf.float32)
            losses = tf.where(counted, losses, 0.0)
            outputs[head.name] = HeadOutput(losses, counts, logits[head.name], frames)
        return outputs
