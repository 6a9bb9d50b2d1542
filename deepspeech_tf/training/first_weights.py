"""A start's weights: from its checkpoint, another run, a pretrained model or the corpus."""

import collections
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.checkpoints import Arrays, Checkpoint
from deepspeech_tf.artifacts.frozen_weights import FrozenWeights, Weights, store_frozen
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.encoders.pretrained.published import reopen
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.batches import BatchLoader
from deepspeech_tf.model.ctc_model import TEXT_HEAD
from deepspeech_tf.model.encoder_config import EncoderConfig, changed_encoder_flags
from deepspeech_tf.text.tokenizer import Tokenizer
from deepspeech_tf.training.training_model import TrainingModel
from deepspeech_tf.training.update.objective import Head

log = logging.getLogger(__name__)

_ROWS_FOR_PRIOR = 20_000


def pretrained_weights(model: EncoderConfig, start: Checkpoint | None) -> Weights:
    """A mapping that holds the weights of `model`'s pretrained network, each read when asked for.

    They are those that `start` has, which may be tuned, and only otherwise the published ones.
    """
    if not model.source:
        return {}
    depth, own_depth = model.pretrained_depth, 0
    sources: list[Any] = []
    if start and (theirs := start.spec.model).weights_id == model.weights_id:
        own_depth, sources = min(theirs.pretrained_depth, depth), [start.inference_weights]
        log.info("The encoder, up to layer %d, is that of step %d.", own_depth, start.step)
        if start.frozen and not start.frozen.path.exists():
            restored = reopen(model.source).weights(theirs.pretrained_depth)
            _require_same_weights(start.frozen, restored)
            sources = [dataclasses.replace(start, frozen=None).inference_weights, restored]
    if own_depth < depth:
        log.info("The encoder's layers %d to %d are the published ones.", own_depth + 1, depth)
        sources.append(reopen(model.source).weights(depth))
    return collections.ChainMap(*sources)


def _require_same_weights(lost: FrozenWeights, published: Weights) -> None:
    theirs = ((name, published[name]) for name in lost)
    if store_frozen(lost.path.parent, theirs, writes=False).path != lost.path:
        raise UserError(
            f"{lost.path} is missing, and held tuned weights that the pretrained model lacks: "
            "restore it from a copy."
        )


def load_first_weights(
    model: TrainingModel,
    loader: BatchLoader,
    pretrained: Weights,
    latest: Checkpoint | None,
    source: Checkpoint | None,
    *,
    with_label_prior: bool,
) -> None:
    variables = model.variables
    for name, variable in (variables.frozen | variables.weights).items():
        if name in variables.pretrained:
            variable.assign(pretrained[name])
    if latest:
        log.info("Resuming from step %d.", latest.step)
        if not latest.arrays["optimizer"].keys() & variables.optimizer.slots.keys():
            log.warning("--optimizer changed, so its running averages start anew.")
        variables.load(latest.arrays)
        return
    first = _label_priors(model.objective.heads, loader) if with_label_prior else {}
    if source:
        frozen = [block.name for block in model.encoder.blocks if not block.trainable]
        first = transferred_weights(source, loader.spec, variables.fresh_weights() | first, frozen)
    variables.load({"model": first})


def _label_priors(heads: Sequence[Head], loader: BatchLoader) -> Arrays:
    """Each head's bias, as the log of the share of the frames that each label will take.

    From zero, a model spends its first steps bending every layer to say just this, and is then
    slow to make any use of the audio.
    """
    model, priors = loader.spec.model, {}
    rows = loader.utterances[:: len(loader.utterances) // _ROWS_FOR_PRIOR + 1]
    for head in heads:
        counts = np.ones(head.alphabet.num_classes)
        for row in rows:
            if (labels := loader.label_ids(row.text, head.labels)) is not None:
                frames = model.output_frames(round((row.duration or 0) * model.audio_sample_rate))
                np.add.at(counts, labels, 1)
                counts[head.alphabet.blank] += max(frames - len(labels), 0)
        priors[f"head_{head.name}/bias"] = np.log(counts / counts.sum()).astype(np.float32)
    return priors


def transferred_weights(
    source: Checkpoint, spec: ModelSpec, fresh: Arrays, frozen_layers: list[str]
) -> Arrays:
    """`fresh`, with each weight that the source has in the same shape taken from there."""
    given, weights = source.inference_weights, dict(fresh)
    old_heads, new_heads = _head_alphabets(source.spec), _head_alphabets(spec)
    loaded, anew = [], []
    for name, array in fresh.items():
        layer = name.partition("/")[0]
        if name not in given:
            anew.append(name)
        elif layer in new_heads and given[name].shape[:-1] == array.shape[:-1]:
            old_ids, new_ids = _shared_ids(old_heads[layer], new_heads[layer])
            weights[name] = array.copy()
            weights[name][..., new_ids] = given[name][..., old_ids]
            loaded.append(name)
            added = sorted({*new_heads[layer].symbols} - {*old_heads[layer].symbols})
            if name.endswith("bias") and added:
                anew.append(f"{layer} outputs for {' '.join(map(repr, added[:40]))}")
        elif given[name].shape == array.shape:
            weights[name] = given[name]
            loaded.append(name)
        else:
            anew.append(name)

    has_its_encoder = (
        spec.model.weights_id and spec.model.weights_id == source.spec.model.weights_id
    )
    if not has_its_encoder and not any(fresh[name].ndim > 1 for name in loaded):
        raise UserError(
            "No layer of --init_from fits this model: give the model flags of that run."
        )
    if untrained := [name for name in anew if name.partition("/")[0] in frozen_layers]:
        raise UserError(
            f"--frozen_layers would freeze {untrained[0]}, which --init_from does not supply: give "
            "the model flags of that run, or freeze fewer layers."
        )
    if changes := changed_encoder_flags(source.spec.model, spec.model, "tune_encoder"):
        log.warning("--init_from is another model, so it may help less: %s.", "; ".join(changes))
    layers = dict.fromkeys(name.partition("/")[0] for name in loaded)
    partial = {name.partition("/")[0] for name in anew}
    whole = [layer for layer in layers if layer not in partial]
    log.info("Loaded from step %d of --init_from: %s.", source.step, ", ".join(whole) or "no layer")
    if in_part := [layer for layer in layers if layer in partial]:
        log.warning("Loaded only in part, as their shapes differ: %s.", ", ".join(in_part))
    log.info("Frozen: %s.", ", ".join(frozen_layers) or "nothing")
    log.info("Made anew: %s.", ", ".join(anew) or "nothing")
    return weights


def _head_alphabets(spec: ModelSpec) -> dict[str, Tokenizer]:
    extra = {head.name: spec.alphabet_of(head.labels) for head in spec.model.heads}
    return {f"head_{name}": labels for name, labels in {TEXT_HEAD: spec.alphabet, **extra}.items()}


def _shared_ids(old: Tokenizer, new: Tokenizer) -> tuple[list[int], list[int]]:
    """The ids that the labels of both have in each. A new ng is not the old n and g."""
    old_ids = {symbol: index for index, symbol in enumerate(old.symbols)}
    shared = {old_ids[each]: index for index, each in enumerate(new.symbols) if each in old_ids}
    return [*shared, old.blank], [*shared.values(), new.blank]
