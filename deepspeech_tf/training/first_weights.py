"""A start's weights: from its checkpoint, another run, a pretrained model or the corpus."""

import collections
import dataclasses
import logging
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.checkpoints import Arrays, Checkpoint
from deepspeech_tf.artifacts.encoder_choice import reopen
from deepspeech_tf.artifacts.frozen_weights import FrozenWeights, Weights, digests_of, frozen_file
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.config.pretrained import PretrainedEncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.batches import BatchLoader
from deepspeech_tf.training.assembly import Assembly
from deepspeech_tf.training.transfer import transferred_weights

log = logging.getLogger(__name__)

_ROWS_FOR_PRIOR = 20_000


def pretrained_weights(model: EncoderConfig, start: Checkpoint | None) -> tuple[Weights, list[str]]:
    """A mapping that holds the weights of `model`'s pretrained network, and their names.

    They are those that `start` has, which may be tuned, and only otherwise the published ones.
    """
    if not isinstance(model, PretrainedEncoderConfig):
        return {}, []
    depth = max(model.layers)
    sources: list[Any] = []
    theirs, own_depth = start.spec.model if start else None, 0
    if (
        start
        and isinstance(theirs, PretrainedEncoderConfig)
        and theirs.weights_id == model.weights_id
    ):
        own_depth, sources = min(max(theirs.layers), depth), [start.inference_weights]
        log.info("The encoder, up to layer %d, is that of step %d.", own_depth, start.step)
        if start.frozen and not start.frozen.path.exists():
            restored = reopen(model.source).weights(max(theirs.layers))
            _require_same_weights(start.frozen, restored)
            sources = [dataclasses.replace(start, frozen=None).inference_weights, restored]
    if own_depth < depth:
        log.info("The encoder's layers %d to %d are the published ones.", own_depth + 1, depth)
        sources.append(reopen(model.source).weights(depth))
    weights = collections.ChainMap(*sources)
    blocks = ("stem/", *(f"layer_{number + 1}/" for number in range(depth)))
    return weights, sorted(name for name in weights if name.startswith(blocks))


def _require_same_weights(lost: FrozenWeights, published: Weights) -> None:
    if frozen_file(lost.path.parent, digests_of(published, [*lost])).path != lost.path:
        raise UserError(
            f"{lost.path} is missing, and held tuned weights that the pretrained model lacks: "
            "restore it from a copy."
        )


def load_first_weights(
    assembly: Assembly,
    loader: BatchLoader,
    pretrained: Weights,
    latest: Checkpoint | None,
    source: Checkpoint | None,
    *,
    with_label_prior: bool,
) -> None:
    variables = assembly.variables
    for name, variable in (variables.frozen | variables.weights).items():
        if name in variables.pretrained:
            variable.assign(pretrained[name])
    if latest:
        log.info("Resuming from step %d.", latest.step)
        if not latest.arrays["optimizer"].keys() & variables.optimizer.slots.keys():
            log.warning("--optimizer changed, so its running averages start anew.")
        variables.load(latest.arrays)
        return
    first = _label_priors(assembly, loader) if with_label_prior else {}
    if source:
        frozen = [block.name for block in assembly.encoder.blocks if not block.trainable]
        own = {n: v.numpy() for n, v in variables.weights.items() if n not in variables.pretrained}
        first = transferred_weights(source, loader.spec, own | first, frozen)
    variables.load({"model": first})


def _label_priors(assembly: Assembly, loader: BatchLoader) -> Arrays:
    """Each head's bias, as the log of the share of the frames that each label will take.

    From zero, a model spends its first steps bending every layer to say just this, and is then
    slow to hear the audio at all.
    """
    model, priors = loader.spec.model, {}
    rows = loader.utterances[:: len(loader.utterances) // _ROWS_FOR_PRIOR + 1]
    for head in assembly.objective.heads:
        counts = np.ones(head.alphabet.num_classes)
        for row in rows:
            if (labels := loader.label_ids(row.text, head.labels)) is not None:
                frames = model.output_frames(round((row.duration or 0) * model.audio_sample_rate))
                np.add.at(counts, labels, 1)
                counts[head.alphabet.blank] += max(frames - len(labels), 0)
        priors[f"head_{head.name}/bias"] = np.log(counts / counts.sum()).astype(np.float32)
    return priors
