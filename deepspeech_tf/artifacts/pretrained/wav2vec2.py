"""Our names for the tensors of wav2vec2, XLS-R, MMS and HuBERT."""

import numpy as np

from deepspeech_tf.artifacts.pretrained import mapping
from deepspeech_tf.artifacts.pretrained.mapping import Source, Sources
from deepspeech_tf.artifacts.pretrained.tensors import Tensors
from deepspeech_tf.config.architectures.wav2vec2 import Wav2Vec2


def sources(model: Wav2Vec2, depth: int, tensors: Tensors) -> Sources:
    projection, channels = "feature_projection.projection", model.conv_channels[-1]
    root = mapping.find_prefix(tensors, ["", "wav2vec2.", "hubert."], f"{projection}.weight")
    found = {
        **_convolutions(model, f"{root}feature_extractor.conv_layers"),
        **mapping.dense("stem/projection", root + projection, channels, model.width),
        **mapping.mask_embedding(tensors, root, model.width),
        **_positions(model, f"{root}encoder.pos_conv_embed.conv", tensors),
    }
    if model.projection_norm:
        found |= mapping.norm("stem/norm", f"{root}feature_projection.layer_norm", channels)
    for index in range(depth):
        found |= _layer(model, f"layer_{index + 1}", f"{root}encoder.layers.{index}")
    if not model.norm_first or depth == model.layers:
        block = f"layer_{depth}" if model.norm_first else "stem"
        found |= mapping.norm(f"{block}/final_norm", f"{root}encoder.layer_norm", model.width)
    return found


def _convolutions(model: Wav2Vec2, root: str) -> Sources:
    found, inputs = {}, 1
    for index, outputs in enumerate(model.conv_channels):
        ours, theirs = f"stem/convolutions_{index + 1}", f"{root}.{index}"
        shape = (outputs, inputs, model.conv_kernels[index])
        found[f"{ours}/kernel"] = Source({f"{theirs}.conv.weight": shape}, np.transpose)
        if model.conv_bias:
            found |= mapping.bias(ours, f"{theirs}.conv", outputs)
        if model.conv_layer_norm or index == 0:
            found |= mapping.norm(f"{ours}/norm", f"{theirs}.layer_norm", outputs)
        inputs = outputs
    return found


def _positions(model: Wav2Vec2, theirs: str, tensors: Tensors) -> Sources:
    """The kernel is stored as lengths and directions, under one of two spellings."""
    lengths, directions = f"{theirs}.weight_g", f"{theirs}.weight_v"
    if lengths not in tensors:
        lengths, directions = (f"{theirs}.parametrizations.weight.original{n}" for n in (0, 1))
    width, size = model.width, model.position_kernel
    kernel = Source(
        {lengths: (1, 1, size), directions: (width, width // model.position_groups, size)},
        lambda g, v: (v * (g / np.sqrt(np.square(v).sum((0, 1), np.float64)))).T,
    )
    return {"stem/positions/kernel": kernel} | mapping.bias("stem/positions", theirs, width)


def _layer(model: Wav2Vec2, ours: str, theirs: str) -> Sources:
    width = model.width
    projections = [f"{theirs}.attention.{name}_proj" for name in ("q", "k", "v", "out")]
    found = {
        **mapping.norm(f"{ours}/attention_norm", f"{theirs}.layer_norm", width),
        **mapping.attention(f"{ours}/attention", projections, width),
        **mapping.norm(f"{ours}/feed_forward_norm", f"{theirs}.final_layer_norm", width),
        **mapping.feed_forward(
            f"{ours}/feed_forward",
            f"{theirs}.feed_forward.intermediate_dense",
            f"{theirs}.feed_forward.output_dense",
            width,
            model.feed_forward_size,
        ),
    }
    if size := model.adapter_size:
        adapter = f"{theirs}.adapter_layer"
        found |= mapping.norm(f"{ours}/adapter_norm", f"{adapter}.norm", width)
        found |= mapping.feed_forward(
            f"{ours}/adapter", f"{adapter}.linear_1", f"{adapter}.linear_2", width, size
        )
    return found
