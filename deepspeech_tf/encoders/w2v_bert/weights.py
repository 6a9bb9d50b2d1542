"""Our names for w2v-BERT's tensors."""

from deepspeech_tf.encoders.pretrained import weights
from deepspeech_tf.encoders.pretrained.tensors import Tensors
from deepspeech_tf.encoders.pretrained.weights import WeightSource, WeightSources
from deepspeech_tf.encoders.w2v_bert.shape import W2vBert


def sources(model: W2vBert, depth: int, tensors: Tensors) -> WeightSources:
    projection = "feature_projection.projection"
    root = weights.find_prefix(tensors, ["", "wav2vec2_bert."], f"{projection}.weight")
    found = {
        **weights.norm("stem/norm", f"{root}feature_projection.layer_norm", model.feature_size),
        **weights.dense("stem/projection", root + projection, model.feature_size, model.width),
        **weights.mask_embedding(tensors, root, model.width),
    }
    for index in range(depth):
        found |= _layer(model, f"layer_{index + 1}", f"{root}encoder.layers.{index}")
    return found


def _layer(model: W2vBert, ours: str, theirs: str) -> WeightSources:
    width = model.width
    embedding = f"{theirs}.self_attn.distance_embedding.weight"
    shape = model.max_distance_back + 1 + model.max_distance_ahead, width // model.attention_heads
    projections = [f"{theirs}.self_attn.linear_{name}" for name in ("q", "k", "v", "out")]
    found = {
        **weights.norm(f"{ours}/attention_norm", f"{theirs}.self_attn_layer_norm", width),
        **weights.attention(f"{ours}/attention", projections, width),
        f"{ours}/attention/distance_embedding": WeightSource({embedding: shape}),
        **_convolution(model, f"{ours}/convolution", f"{theirs}.conv_module"),
        **weights.norm(f"{ours}/final_norm", f"{theirs}.final_layer_norm", width),
    }
    for name, ffn in [("first", f"{theirs}.ffn1"), ("second", f"{theirs}.ffn2")]:
        found |= weights.norm(f"{ours}/{name}_norm", f"{ffn}_layer_norm", width)
        found |= weights.feed_forward(
            f"{ours}/{name}_feed_forward",
            f"{ffn}.intermediate_dense",
            f"{ffn}.output_dense",
            width,
            model.feed_forward_size,
        )
    return found


def _convolution(model: W2vBert, ours: str, theirs: str) -> WeightSources:
    width, as_matrix = model.width, weights.convolution_as_matrix
    return {
        **weights.norm(f"{ours}_norm", f"{theirs}.layer_norm", width),
        **as_matrix(f"{ours}/expand", f"{theirs}.pointwise_conv1", 1, width, 2 * width),
        **as_matrix(ours, f"{theirs}.depthwise_conv", model.depthwise_kernel, 1, width),
        **weights.norm(f"{ours}/norm", f"{theirs}.depthwise_layer_norm", width),
        **as_matrix(f"{ours}/contract", f"{theirs}.pointwise_conv2", 1, width, width),
    }
