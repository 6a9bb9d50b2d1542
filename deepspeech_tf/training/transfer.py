"""Starting a run from another run's weights."""

import logging

from deepspeech_tf.artifacts.checkpoints import Arrays, Checkpoint
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.config.encoder import changed_encoder_flags
from deepspeech_tf.errors import UserError
from deepspeech_tf.model.ctc_model import TEXT_HEAD
from deepspeech_tf.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)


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
