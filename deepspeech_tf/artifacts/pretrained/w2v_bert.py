"""Our names for w2v-BERT's tensors."""

from deepspeech_tf.artifacts.pretrained import mapping
from deepspeech_tf.artifacts.pretrained.mapping import Source, Sources
from deepspeech_tf.artifacts.pretrained.tensors import Tensors
from deepspeech_tf.config.architectures.w2v_bert import W2vBert


def sources(model: W2vBert, depth: int, tensors: Tensors) -> Sources:
    projection = "feature_projection.projection"
    root = mapping.find_prefix(tensors, ["", "wav2vec2_bert."], f"{projection}.weight")
    found = {
        **mapping.norm("stem/norm", f"{root}feature_projection.layer_norm", model.feature_size),
        **mapping.dense("stem/projection", root + projection, model.feature_size, model.width),
        **mapping.mask_embedding(tensors, root, model.width),
    }
    for index in range(depth):
        found |= _layer(model, f"layer_{index + 1}", f"{root}encoder.layers.{index}")
    return found


def _layer(model: W2vBert, ours: str, theirs: str) -> Sources:
    width = model.width
    distances = model.max_distance_back + 1 + model.max_distance_ahead
    projections = [f"{theirs}.self_attn.linear_{name}" for name in ("q", "k", "v", "out")]
    found = {
        **mapping.norm(f"{ours}/attention_norm", f"{theirs}.self_attn_layer_norm", width),
        **mapping.attention(f"{ours}/attention", projections, width),
        f"{ours}/attention/distance_embedding": Source(
            {
                f"{theirs}.self_attn.distance_embedding.weight": (
                    distances,
                    width // model.attention_heads,
                )
            }
        ),
        **_convolution(model, f"{ours}/convolution", f"{theirs}.conv_module"),
        **mapping.norm(f"{ours}/final_norm", f"{theirs}.final_layer_norm", width),
    }
    for name, ffn in [("first", f"{theirs}.ffn1"), ("second", f"{theirs}.ffn2")]:
        found |= mapping.norm(f"{ours}/{name}_norm", f"{ffn}_layer_norm", width)
        found |= mapping.feed_forward(
            f"{ours}/{name}_feed_forward",
            f"{ffn}.intermediate_dense",
            f"{ffn}.output_dense",
            width,
            model.feed_forward_size,
        )
    return found


def _convolution(model: W2vBert, ours: str, theirs: str) -> Sources:
    width, as_matrix = model.width, mapping.convolution_as_matrix
    return {
        **mapping.norm(f"{ours}_norm", f"{theirs}.layer_norm", width),
        **as_matrix(f"{ours}/expand", f"{theirs}.pointwise_conv1", 1, width, 2 * width),
        **as_matrix(ours, f"{theirs}.depthwise_conv", model.depthwise_kernel, 1, width),
        **mapping.norm(f"{ours}/norm", f"{theirs}.depthwise_layer_norm", width),
        **as_matrix(f"{ours}/contract", f"{theirs}.pointwise_conv2", 1, width, width),
    }
