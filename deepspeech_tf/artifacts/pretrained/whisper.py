"""Our names for the tensors of Whisper's encoder."""

import numpy as np

from deepspeech_tf.artifacts.pretrained import mapping
from deepspeech_tf.artifacts.pretrained.mapping import Source, Sources
from deepspeech_tf.artifacts.pretrained.tensors import Tensors
from deepspeech_tf.config.architectures.whisper import Whisper


def sources(model: Whisper, depth: int, tensors: Tensors) -> Sources:
    root = mapping.find_prefix(tensors, ["model.encoder.", "encoder.", ""], "conv1.weight")
    width = model.width
    found = {
        "stem/positions": Source({f"{root}embed_positions.weight": (model.max_frames, width)}),
    }
    for number, inputs in [(1, model.mel_bins), (2, width)]:
        ours, theirs = f"stem/convolution_{number}", f"{root}conv{number}"
        found |= mapping.convolution_as_matrix(ours, theirs, 3, inputs, width)
        found |= mapping.bias(ours, theirs, width)
    for index in range(depth):
        found |= _layer(model, f"layer_{index + 1}", f"{root}layers.{index}")
    if depth == model.layers:
        found |= mapping.norm(f"layer_{depth}/final_norm", f"{root}layer_norm", width)
    return found


def _layer(model: Whisper, ours: str, theirs: str) -> Sources:
    width, size = model.width, model.feed_forward_size
    projections = [f"{theirs}.self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
    return {
        **mapping.norm(f"{ours}/attention_norm", f"{theirs}.self_attn_layer_norm", width),
        **mapping.attention(f"{ours}/attention", projections, width),
        # Its keys have no bias, which the softmax would cancel anyway.
        f"{ours}/attention/query_key_value/bias": Source(
            {f"{theirs}.self_attn.{name}_proj.bias": (width,) for name in "qv"},
            lambda query, value: np.concatenate([query, np.zeros_like(query), value]),
        ),
        **mapping.norm(f"{ours}/feed_forward_norm", f"{theirs}.final_layer_norm", width),
        **mapping.feed_forward(
            f"{ours}/feed_forward", f"{theirs}.fc1", f"{theirs}.fc2", width, size
        ),
    }
