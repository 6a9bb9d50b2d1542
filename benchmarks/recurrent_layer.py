"""One bidirectional layer, forwards and backwards: the portable kernel beside masked Keras."""

import argparse
import warnings
from collections.abc import Callable

from interleaving import median_seconds

from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.model.layers.rnn import Recurrent
from deepspeech_tf.model.mode import Draws, Mode
from deepspeech_tf.model.settings import LayerConfig
from deepspeech_tf.storage.tables import write_json

# isort: split
import keras
import tensorflow as tf

UNITS, BATCH, FRAMES, FEATURES = 256, 16, 150, 256


def both_ways(layer: keras.Layer, forward: Callable, shape: list[int]) -> Callable[[], object]:
    def step(inputs: tf.Tensor, lengths: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = tf.nn.l2_loss(forward(inputs, lengths))
        return tape.gradient(loss, [inputs, *(weight.value for weight in layer.trainable_weights)])

    signature = [tf.TensorSpec([None, None, FEATURES]), tf.TensorSpec([None], tf.int32)]
    compiled, inputs = tf.function(step, signature), tf.random.normal(shape)
    return lambda: compiled(inputs, FRAMES - 2 * tf.range(BATCH))[0].numpy()


def compare(rnn_type: str) -> dict[str, float]:
    model = DeepSpeech2Config(rnn_type=rnn_type, n_hidden=UNITS)
    ours = Recurrent(model, LayerConfig(), FEATURES, seed=0, name="rnn")
    mode = Mode(draws=Draws(0, tf.constant(1, tf.int64), tf.range(BATCH), BATCH))
    stock = keras.layers.Bidirectional(
        getattr(keras.layers, rnn_type.upper())(UNITS, return_sequences=True)
    )
    stock.build((None, None, FEATURES))

    def masked(inputs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        return stock(inputs, mask=tf.sequence_mask(lengths, FRAMES))

    contenders = {
        "ours": both_ways(
            ours, lambda *given: ours(*given, mode=mode)[0], [FRAMES, BATCH, FEATURES]
        ),
        "keras": both_ways(stock, masked, [BATCH, FRAMES, FEATURES]),
    }
    seconds = median_seconds(contenders, rounds=25)
    ratio = seconds["keras"] / seconds["ours"]
    print(f"{rnn_type}: {1000 * seconds['ours']:.0f} ms, {ratio:.2f}x as fast as Keras")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report_file", help="write the median seconds here as JSON")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*does not support masking")
    with tf.device("CPU"):
        report = {rnn_type: compare(rnn_type) for rnn_type in ("lstm", "gru")}
    if arguments.report_file:
        write_json(arguments.report_file, report)


if __name__ == "__main__":
    main()
