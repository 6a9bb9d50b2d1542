"""Our names for the tensors of Whisper's encoder."""

import numpy as np

from deepspeech_tf.encoders.pretrained import weights
from deepspeech_tf.encoders.pretrained.tensors import Tensors
from deepspeech_tf.encoders.pretrained.weights import WeightSource, WeightSources
from deepspeech_tf.encoders.whisper.shape import Whisper


def sources(model: Whisper, depth: int, tensors: Tensors) -> WeightSources:
    root = weights.find_prefix(tensors, ["model.encoder.", "encoder.", ""], "conv1.weight")
    width = model.width
    found = {
        "stem/positions": WeightSource({f"{root}embed_positions.weight": (model.max_frames, width)})
    }
    for number, inputs in [(1, model.mel_bins), (2, width)]:
        ours, theirs = f"stem/convolution_{number}", f"{root}conv{number}"
        found |= weights.convolution_as_matrix(ours, theirs, 3, inputs, width)
        found |= weights.bias(ours, theirs, width)
    for index in range(depth):
        found |= _layer(model, f"layer_{index + 1}", f"{root}layers.{index}")
    if depth == model.layers:
        found |= weights.norm(f"layer_{depth}/final_norm", f"{root}layer_norm", width)
    return found


def _layer(model: Whisper, ours: str, theirs: str) -> WeightSources:
    width, size = model.width, model.feed_forward_size
    projections = [f"{theirs}.self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
    return {
        **weights.norm(f"{ours}/attention_norm", f"{theirs}.self_attn_layer_norm", width),
        **weights.attention(f"{ours}/attention", projections, width),
        # Its keys have no bias, which the softmax would cancel anyway.
        f"{ours}/attention/query_key_value/bias": WeightSource(
            {f"{theirs}.self_attn.{name}_proj.bias": (width,) for name in "qv"},
            lambda query, value: np.concatenate([query, np.zeros_like(query), value]),
        ),
        **weights.norm(f"{ours}/feed_forward_norm", f"{theirs}.final_layer_norm", width),
        **weights.feed_forward(
            f"{ours}/feed_forward", f"{theirs}.fc1", f"{theirs}.fc2", width, size
        ),
    }
