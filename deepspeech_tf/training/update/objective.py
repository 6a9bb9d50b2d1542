"""The CTC heads, and each one's loss on a batch."""

import dataclasses

import tensorflow as tf

from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.training import TrainConfig
from deepspeech_tf.model.ctc import CtcResult, ctc_loss
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.ctc_model import TEXT_HEAD, Network
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.loading.batches import Batch


@dataclasses.dataclass(frozen=True)
class Head:
    name: str
    labels: str
    alphabet: Alphabet
    weight: float

    @property
    def loss_name(self) -> str:
        return "ctc_loss" if self.name == TEXT_HEAD else f"{self.name}_loss"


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

    def logits(self, batch: Batch, mode: Mode) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        logits, frames = self._network(batch.features, batch.windows, mode=mode)
        return logits, frames

    def score(
        self, batch: Batch, logits: dict[str, tf.Tensor], frames: tf.Tensor
    ) -> dict[str, CtcResult]:
        """Each head's CTC, in the order of `heads`."""
        return {
            head.name: ctc_loss(
                logits[head.name],
                frames,
                *batch.labels[head.labels],
                blank=head.alphabet.blank,
                form=self._form,
                on_gpu=self.on_gpu,
            )
            for head in self.heads
        }
