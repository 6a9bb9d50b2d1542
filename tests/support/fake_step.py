"""Stand-ins for the compiled step and dev pass, so that tests of the loop trace no graph.

The only weight that "learns" is the output bias, which holds the number of the last step. A dev
row's loss is least at step 10 times the length of its text.
"""

import contextlib
import itertools
import os
import types

import numpy as np

from deepspeech_tf.training import loop
from deepspeech_tf.training.training_model import TrainingModel
from deepspeech_tf.training.update.step import TRIAL, StepReport
from deepspeech_tf.training.validation import Scored


def dev_loss(step, texts):
    return np.mean([(step - 10 * len(text)) ** 2 + 1 for text in texts])


def _bias(objective):
    return objective.model.named_weights()["head_text/bias"]


def _train_step(model, batch_spec, most_rows=None):
    bias = _bias(model.objective)

    def step(parts, number, rate, signals=(False, False), pretrained_rate=None):
        if number != TRIAL:
            bias.assign(np.full(bias.shape, number, np.float32))
        losses = dict.fromkeys(["loss", "ctc_loss"], np.float32(100 / (number + 1)))
        one, unreadable = np.float32(1), np.zeros(most_rows)
        return StepReport(losses, True, most_rows, unreadable, one, one, one, signals, {}, {})

    return step


class _DevPass:
    def __init__(self, strategy, objective, loader, batch_size):
        self._objective, self.loader = objective, loader

    def __iter__(self):
        head, step = self._objective.heads[0], float(_bias(self._objective).numpy()[0])
        blanks = np.eye(head.alphabet.num_classes)[[head.alphabet.blank]]
        for index, row in enumerate(self.loader.utterances):
            if os.path.exists(row.audio):
                yield Scored(index, head, blanks, dev_loss(step, [row.text]))


def install(monkeypatch):
    no_batches = types.SimpleNamespace(element_spec=None)
    monkeypatch.setattr(loop, "distributed_batches", lambda *_: no_batches)
    monkeypatch.setattr(loop, "reading", lambda _: contextlib.nullcontext(itertools.repeat(None)))
    monkeypatch.setattr(loop, "DevPass", _DevPass)
    monkeypatch.setattr(TrainingModel, "train_step", _train_step)
