import keras
import numpy as np
import pytest
import tensorflow as tf

from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.model.layers.rnn import Recurrent
from deepspeech_tf.model.layers.rnn_kernel import reverse_by_length
from deepspeech_tf.model.mode import Mode
from deepspeech_tf.model.settings import LayerConfig
from tests.support.models import randomize, training_mode

UNITS, FEATURES = 5, 3
STOCK = {
    "lstm": keras.layers.LSTM,
    "gru": keras.layers.GRU,
    "rnn_tanh": keras.layers.SimpleRNN,
    "rnn_relu": lambda *a, **k: keras.layers.SimpleRNN(
        *a, **k, activation=lambda x: tf.clip_by_value(x, 0, 0.7)
    ),
}


def make_layer(layers=None, **settings):
    model = DeepSpeech2Config(n_hidden=UNITS, relu_clip=0.7, **settings)
    return Recurrent(model, layers or LayerConfig(), FEATURES, seed=0, name="rnn")


@pytest.mark.parametrize("rnn_type", STOCK)
def test_matches_stock_keras_in_outputs_states_and_every_gradient(rnn_type):
    layer = make_layer(rnn_type=rnn_type)
    randomize(layer.named_weights())
    stock = [STOCK[rnn_type](UNITS, return_sequences=True, return_state=True) for _ in range(2)]
    for theirs, direction in zip(stock, layer.directions, strict=True):
        theirs.build((None, None, FEATURES))
        theirs.set_weights([weight.numpy() for weight in direction.named_weights().values()])

    def ours(inputs, lengths, states):
        mode = training_mode(tf.size(lengths))
        outputs, final = layer(tf.transpose(inputs, [1, 0, 2]), lengths, mode=mode, states=states)
        return tf.transpose(outputs, [1, 0, 2]), final

    def reference(inputs, lengths, states):
        mask = tf.sequence_mask(lengths, tf.shape(inputs)[1])
        ahead, *ahead_final = stock[0](inputs, initial_state=list(states[0]), mask=mask)
        flipped = tf.reverse_sequence(inputs, lengths, 1)
        back, *back_final = stock[1](flipped, initial_state=list(states[1]), mask=mask)
        return tf.concat([ahead, tf.reverse_sequence(back, lengths, 1)], 2), [
            ahead_final,
            back_final,
        ]

    def results(function, weights, inputs, lengths, states):
        with tf.GradientTape() as tape:
            tape.watch([inputs, states])
            outputs, final = function(inputs, lengths, states)
            outputs *= tf.sequence_mask(lengths, tf.shape(inputs)[1], tf.float32)[:, :, None]
            values = [outputs, *tf.nest.flatten(final)]
            loss = tf.add_n([tf.reduce_sum(tf.sin(3 * v + n)) for n, v in enumerate(values)])
        sources = [inputs, *tf.nest.flatten(states), *(weight.value for weight in weights)]
        return values + [tf.convert_to_tensor(g) for g in tape.gradient(loss, sources)]

    parts = 2 if rnn_type == "lstm" else 1
    signature = [
        tf.TensorSpec([None, None, FEATURES]),
        tf.TensorSpec([None], tf.int32),
        [(tf.TensorSpec([None, UNITS]),) * parts] * 2,
    ]
    weights = layer.named_weights().values()
    compiled = tf.function(lambda *a: results(ours, weights, *a), signature, autograph=False)
    random = np.random.default_rng(1)
    for lengths, time in (([7, 1, 4], 9), ([1], 1), ([3, 6], 6)):
        inputs = tf.constant(random.normal(size=(len(lengths), time, FEATURES)), tf.float32)
        draws = tf.constant(random.normal(size=(2, parts, len(lengths), UNITS)), tf.float32)
        arguments = (inputs, tf.constant(lengths), [tuple(tf.unstack(way)) for way in draws])
        expected = results(reference, [w for s in stock for w in s.cell.weights], *arguments)
        for found, wanted in zip(compiled(*arguments), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=2e-5, rtol=1e-4)


def test_reversal_equals_tensorflows():
    values, lengths = tf.random.stateless_normal([6, 4, 2], [1, 2]), tf.constant([6, 0, 1, 4])
    expected = tf.reverse_sequence(values, lengths, seq_axis=0, batch_axis=1)
    np.testing.assert_array_equal(reverse_by_length(values, lengths, Mode()), expected)


def test_a_learned_state_acts_as_a_supplied_one_and_gets_a_gradient():
    layer = make_layer(initial_state="learned", bidirectional=False)
    weights = layer.named_weights()
    randomize(weights)
    learned = [weights[f"forward/initial_{name}"].value for name in ("output", "memory")]
    inputs, lengths = tf.random.stateless_normal([4, 2, FEATURES], [1, 2]), tf.constant([4, 4])
    with tf.GradientTape() as tape:
        outputs, _ = layer(inputs, lengths, mode=training_mode(2))
    supplied = [tuple(tf.stack([part, part]) for part in learned)]
    np.testing.assert_allclose(outputs, layer(inputs, lengths, mode=Mode(), states=supplied)[0])
    assert all(np.all(gradient.numpy() != 0) for gradient in tape.gradient(outputs, learned))


def test_weight_drop_is_a_rescaled_mask_on_the_recurrent_weights_in_training_only():
    dropping = make_layer(LayerConfig(weight_drop_rate=0.5), bidirectional=False)
    plain = make_layer(bidirectional=False)
    inputs, lengths = tf.random.stateless_normal([4, 2, FEATURES], [1, 2]), tf.constant([4, 4])

    def run(layer, mode):
        return layer(inputs, lengths, mode=mode)[0]

    np.testing.assert_array_equal(run(dropping, Mode()), run(plain, Mode()))
    with tf.GradientTape() as tape:
        outputs = run(dropping, training_mode(2))
    name = "forward/recurrent_kernel"
    is_kept = tape.gradient(outputs, dropping.named_weights()[name].value).numpy() != 0
    assert 0.3 < is_kept.mean() < 0.7
    plain.named_weights()[name].assign(plain.named_weights()[name].numpy() * is_kept * 2)
    np.testing.assert_allclose(outputs, run(plain, Mode()), atol=1e-6)


def test_first_weights_follow_their_settings():
    layers = LayerConfig(
        forget_bias=2.5, input_initializer="orthogonal", recurrent_initializer="he_uniform"
    )
    weights = {name: weight.numpy() for name, weight in make_layer(layers).named_weights().items()}
    np.testing.assert_array_equal(weights["forward/bias"], np.repeat([0, 2.5, 0, 0], UNITS))
    kernel = weights["forward/kernel"]
    np.testing.assert_allclose(kernel @ kernel.T, np.eye(FEATURES), atol=1e-5)
    assert 0.8 < np.abs(weights["forward/recurrent_kernel"]).max() / np.sqrt(6 / UNITS) <= 1
    assert not np.allclose(kernel, weights["backward/kernel"])
