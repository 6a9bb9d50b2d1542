import functools

import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.cluster.devices import mirrored_strategy
from deepspeech_tf.encoders.pretrained.published import open_pretrained
from deepspeech_tf.model.mode import Draws, Mode
from tests.support.pretrained import (
    TINY_MODELS,
    load_encoder,
    padded,
    reference_clips,
    reference_outputs,
    tiny_model,
)

FAMILIES = TINY_MODELS[:3]
CLIPS = reference_clips()
AUDIO = [tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)]


def tiny(name, **options):
    return load_encoder(tiny_model(name), **options)


shared = functools.cache(tiny)


def encode(encoder, audio, lengths, taps=None, mode=None, masks=None):
    features = encoder.front_end(tf.convert_to_tensor(audio), tf.convert_to_tensor(lengths))
    taps = taps or range(1, len(encoder.blocks))
    outputs, frames = encoder(*features, mode=mode or Mode(), taps=list(taps), masks=masks)
    return tf.stack(outputs, 1), frames


def training(positions=(0, 1)):
    return Mode(draws=Draws(7, tf.constant(3, tf.int64), tf.convert_to_tensor(positions), 2))


def gradients(encoder, audio, lengths, mode, masks=None):
    variables = {n: w.value for n, w in encoder.named_weights().items() if w.trainable}
    with tf.GradientTape() as tape:
        outputs, _ = encode(encoder, audio, lengths, mode=mode, masks=masks)
        loss = tf.reduce_sum(tf.sin(outputs + np.arange(16, dtype=np.float32)) * outputs)
    return tape.gradient(loss, variables)


def every_third_frame():
    return tf.cast(np.tile(np.arange(30) % 3 != 0, (2, 1)), tf.float32), tf.ones([2, 16])


def assert_close(actual, expected, tolerance=1e-4):
    """Within `tolerance` of the largest value, in each array."""
    for path, wanted in expected.items() if isinstance(expected, dict) else [(None, expected)]:
        got = actual if path is None else actual[path]
        limit = tolerance * max(np.abs(wanted).max(), 1)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=limit, err_msg=path or "")


@pytest.mark.parametrize("name", [*TINY_MODELS, "mms_amh"])
def test_a_padded_batch_matches_transformers_on_each_clip_alone(name):
    folder, language = ("mms", "amh") if name == "mms_amh" else (name, None)
    encoder, expected = tiny(folder, language=language), reference_outputs(name)
    audio, lengths = padded(CLIPS, extra=777)
    features, feature_lengths = encoder.front_end(tf.constant(audio), tf.constant(lengths))
    outputs, frames = encode(encoder, audio, lengths)
    for row, count in enumerate(frames):
        wanted = expected[f"{row}/features"]
        assert_close(features[row, : len(wanted)], wanted, 3e-4)
        assert_close(outputs[row, :, :count], expected[f"{row}/layers"], 3e-4)
        assert not np.any(features[row, feature_lengths[row] :])
        assert not np.any(outputs[row, :, count:])


@pytest.mark.parametrize(
    ("name", "language", "symbols", "rows"),
    [
        ("wav2vec2", None, " ABCDEFGHIJKLMNOPQRSTUVWXYZ'", [*range(4, 32), 0]),
        ("mms", None, " abcdefghijklmnopqrstuvwxyz", [*range(4, 31), 0]),
        ("mms", "amh", "ሀለመ ", [0, 1, 2, 3, 7]),
    ],
)
def test_a_finished_head_gives_transformers_logits(name, language, symbols, rows):
    expected = reference_outputs(f"{name}_{language}" if language else name)
    got_symbols, kernel, bias = open_pretrained(tiny_model(name), language).ctc_head()
    assert got_symbols == tuple(symbols)
    assert_close(expected["0/layers"][-1] @ kernel + bias, expected["0/logits"][:, rows])


@pytest.mark.parametrize("name", ["whisper", "xls_r"])
def test_a_shallow_encoder_has_no_final_norm(name):
    outputs, _ = encode(tiny(name, depth=2), *padded(CLIPS[:1]), taps=[2, 1])
    assert_close(outputs[0], reference_outputs(name)["0/layers"][[1, 0]], 3e-4)


@pytest.mark.parametrize("name", ["w2v_bert", "xls_r"])
def test_masked_frames_match_transformers(name):
    masks = every_third_frame()
    outputs, frames = encode(shared(name), *padded(CLIPS), taps=[3], masks=masks)
    for row, count in enumerate(frames):
        assert_close(outputs[row, 0, :count], reference_outputs(name)[f"{row}/masked"], 3e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_masking_every_channel_hides_that_clip_alone(name):
    encoder, masks = shared(name, depth=1), (tf.ones([2, 30]), tf.constant([[0] * 16, [1] * 16]))
    plain, _ = encode(encoder, *padded(CLIPS))
    masked, _ = encode(encoder, *padded(CLIPS), masks=masks)
    other, _ = encode(encoder, *padded([CLIPS[0][::-1], CLIPS[1]]), masks=masks)
    assert_close(masked[1], plain[1])
    assert_close(masked[0], other[0])


@pytest.mark.parametrize("name", FAMILIES)
def test_a_saved_model_gives_the_stated_frames_at_any_length_and_padding(name, tmp_path):
    encoder, module = shared(name, depth=1), tf.Module()
    module.kept = [weight.value for weight in encoder.weights]
    module.encode = tf.function(functools.partial(encode, encoder), AUDIO, autograph=False)
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)

    random = np.random.default_rng(0)
    sizes = [0, 1, 159, 160, 319, 399, 400, 479, 480, 559, 560, 719, 720, 879, 880, 2048]
    clips = [random.normal(0, 0.1, size).astype(np.float32) for size in sizes]
    clips += [np.zeros(999, np.float32), np.eye(1, 1110, 1109, np.float32)[0]]
    together, frames = loaded.encode(*padded(clips, extra=333))
    assert list(frames) == [encoder.architecture.output_frames(len(clip)) for clip in clips]
    assert np.isfinite(together).all()
    for row, clip in enumerate(clips):
        alone, _ = loaded.encode(*padded([clip]))
        assert_close(together[row, :, : frames[row]], alone[0], 3e-4)


def test_whisper_takes_its_longest_clip_in_a_batch_padded_further():
    encoder = shared("whisper", depth=1)
    clip = np.resize(CLIPS[0], encoder.architecture.max_samples)
    outputs, frames = encode(encoder, *padded([clip], extra=5000))
    assert frames[0] == 200
    assert_close(outputs[:, :, :200], encode(encoder, *padded([clip]))[0])


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("is_masked", [False, True])
def test_the_written_gradients_are_dense_and_match_automatic_ones(name, is_masked):
    encoder, masks = shared(name, depth=1), every_third_frame() if is_masked else None
    written = gradients(encoder, *padded(CLIPS), training(), masks)
    assert all(isinstance(gradient, tf.Tensor) for gradient in written.values())
    assert not any("convolutions" in key or key == "stem/positions" for key in written)
    assert_close(written, gradients(encoder, *padded(CLIPS, extra=500), Mode(), masks))


@pytest.mark.parametrize(
    "name", ["w2v_bert", *(pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES[1:])]
)
def test_recomputing_on_two_replicas_gives_the_gradients_of_one_plain_pass(name):
    plain = tiny(name, depth=1, dropout_rate=0.3)
    expected = gradients(plain, *padded(CLIPS), training())
    without_dropout = gradients(plain, *padded(CLIPS), Mode())
    assert not np.allclose(
        expected["layer_1/attention/combine/bias"],
        without_dropout["layer_1/attention/combine/bias"],
        rtol=0.01,
    )

    strategy = mirrored_strategy("/CPU:0", "/CPU:1")
    with strategy.scope():
        encoder = tiny(name, depth=1, dropout_rate=0.3, recompute=True)

    def own_row(audio, lengths):
        row = tf.distribute.get_replica_context().replica_id_in_sync_group[None]
        return gradients(encoder, tf.gather(audio, row), tf.gather(lengths, row), training(row))

    @tf.function(input_signature=AUDIO, autograph=False)
    def summed(*batch):
        parts = strategy.run(own_row, batch)
        return {key: strategy.reduce("sum", part, None) for key, part in parts.items()}

    assert_close(summed(*padded(CLIPS, extra=900)), expected)


def executed_ops(function):
    """What is left of a function's graph after Grappler."""
    from tensorflow.python.eager import context

    context.enable_run_metadata()
    tf.function(function, AUDIO, autograph=False)(*padded(CLIPS))
    graphs = context.export_run_metadata().function_graphs
    context.disable_run_metadata()
    return [node.op for graph in graphs for part in graph.partition_graphs for node in part.node]


def test_only_layers_from_the_lowest_trainable_one_up_are_recomputed():
    encoder = tiny("whisper", recompute=True)
    for block in (encoder.blocks[0], encoder.blocks[1], encoder.blocks[3]):
        block.trainable = False
    ops = executed_ops(lambda *batch: gradients(encoder, *batch, training()))
    assert sum(op.endswith("Softmax") for op in ops) == 3 + 2

    plain = gradients(shared("whisper"), *padded(CLIPS), Mode())
    expected = {key: value for key, value in plain.items() if key.startswith("layer_2/")}
    actual = gradients(encoder, *padded(CLIPS), training())
    assert actual.keys() == expected.keys()
    assert_close(actual, expected)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_stays_near_float32(name, precision):
    encoder = tiny(name, depth=1, precision=precision, recompute=True)
    actual = gradients(encoder, *padded(CLIPS), training())
    expected = gradients(shared(name, depth=1), *padded(CLIPS), Mode())
    assert {gradient.dtype for gradient in actual.values()} == {tf.float32}
    assert_close(actual, expected, 0.02 if precision == "mixed_float16" else 0.2)


@pytest.mark.parametrize("name", FAMILIES)
def test_float16_stores_what_mixed_float16_would_cast(name):
    encoder = tiny(name, depth=1, precision="float16")
    assert encoder.named_weights()["layer_1/attention/combine/kernel"].dtype == "float16"
    mixed, _ = encode(tiny(name, depth=1, precision="mixed_float16"), *padded(CLIPS))
    assert_close(encode(encoder, *padded(CLIPS))[0], mixed, 1e-6)
