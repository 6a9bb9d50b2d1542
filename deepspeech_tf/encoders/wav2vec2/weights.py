"""Our names for the tensors of wav2vec2, XLS-R, MMS and HuBERT."""

import numpy as np

from deepspeech_tf.encoders.pretrained import weights
from deepspeech_tf.encoders.pretrained.tensors import Tensors
from deepspeech_tf.encoders.pretrained.weights import WeightSource, WeightSources
from deepspeech_tf.encoders.wav2vec2.shape import Wav2Vec2


def sources(model: Wav2Vec2, depth: int, tensors: Tensors) -> WeightSources:
    projection, channels = "feature_projection.projection", model.conv_channels[-1]
    root = weights.find_prefix(tensors, ["", "wav2vec2.", "hubert."], f"{projection}.weight")
    found = {
        **_convolutions(model, f"{root}feature_extractor.conv_layers"),
        **weights.dense("stem/projection", root + projection, channels, model.width),
        **weights.mask_embedding(tensors, root, model.width),
        **_positions(model, f"{root}encoder.pos_conv_embed.conv", tensors),
    }
    if model.projection_norm:
        found |= weights.norm("stem/norm", f"{root}feature_projection.layer_norm", channels)
    for index in range(depth):
        found |= _layer(model, f"layer_{index + 1}", f"{root}encoder.layers.{index}")
    if not model.norm_first or depth == model.layers:
        block = f"layer_{depth}" if model.norm_first else "stem"
        found |= weights.norm(f"{block}/final_norm", f"{root}encoder.layer_norm", model.width)
    return found


def _convolutions(model: Wav2Vec2, root: str) -> WeightSources:
    found, inputs = {}, 1
    for index, outputs in enumerate(model.conv_channels):
        ours, theirs = f"stem/convolutions_{index + 1}", f"{root}.{index}"
        shape = (outputs, inputs, model.conv_kernels[index])
        found[f"{ours}/kernel"] = WeightSource({f"{theirs}.conv.weight": shape}, np.transpose)
        if model.conv_bias:
            found |= weights.bias(ours, f"{theirs}.conv", outputs)
        if model.conv_layer_norm or index == 0:
            found |= weights.norm(f"{ours}/norm", f"{theirs}.layer_norm", outputs)
        inputs = outputs
    return found


def _positions(model: Wav2Vec2, theirs: str, tensors: Tensors) -> WeightSources:
    """The kernel is stored as lengths and directions, under one of two spellings."""
    lengths, directions = f"{theirs}.weight_g", f"{theirs}.weight_v"
    if lengths not in tensors:
        lengths, directions = (f"{theirs}.parametrizations.weight.original{n}" for n in (0, 1))
    width, size = model.width, model.position_kernel
    kernel = WeightSource(
        {lengths: (1, 1, size), directions: (width, width // model.position_groups, size)},
        lambda g, v: (v * (g / np.sqrt(np.square(v).sum((0, 1), np.float64)))).T,
    )
    return {"stem/positions/kernel": kernel} | weights.bias("stem/positions", theirs, width)


def _layer(model: Wav2Vec2, ours: str, theirs: str) -> WeightSources:
    width = model.width
    projections = [f"{theirs}.attention.{name}_proj" for name in ("q", "k", "v", "out")]
    found = {
        **weights.norm(f"{ours}/attention_norm", f"{theirs}.layer_norm", width),
        **weights.attention(f"{ours}/attention", projections, width),
        **weights.norm(f"{ours}/feed_forward_norm", f"{theirs}.final_layer_norm", width),
        **weights.feed_forward(
            f"{ours}/feed_forward",
            f"{theirs}.feed_forward.intermediate_dense",
            f"{theirs}.feed_forward.output_dense",
            width,
            model.feed_forward_size,
        ),
    }
    if size := model.adapter_size:
        adapter = f"{theirs}.adapter_layer"
        found |= weights.norm(f"{ours}/adapter_norm", f"{adapter}.norm", width)
        found |= weights.feed_forward(
            f"{ours}/adapter", f"{adapter}.linear_1", f"{adapter}.linear_2", width, size
        )
    return found
