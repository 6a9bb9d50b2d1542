"""The CTC heads, and each one's loss on a batch."""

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

    def score(
        self, batch: Batch, logits: dict[str, tf.Tensor], frames: tf.Tensor
    ) -> dict[str, CtcResult]:
        """Each head's CTC, in the order of `heads`."""
        ctc = functools.partial(ctc_loss, form=self.ctc_form, on_gpu=self.on_gpu)
        return {
            h.name: ctc(logits[h.name], frames, *batch.labels[h.labels], blank=h.alphabet.blank)
            for h in self.heads
        }
