"""What sherpa-onnx takes for granted: standardised audio at 16 kHz, 20 ms frames, and its names."""

import math

import numpy as np
import tensorflow as tf

from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.text.tokenizer import Tokenizer

SAMPLE_RATE = 16000
FRAMES_PER_SECOND = 50
_SPEECH_LEVEL = 0.05
_ZERO_CROSSINGS, _PASSED_BAND, _KAISER_BETA = 48, 0.95, 10.0


def tokens_text(tokenizer: Tokenizer) -> str:
    names = {n: symbol.replace(" ", "▁") for n, symbol in enumerate(tokenizer.symbols)}
    return "".join(f"{name} {n}\n" for n, name in (names | {tokenizer.blank: "<blk>"}).items())


def as_in_training(audio: tf.Tensor, rate: int) -> tf.Tensor:
    """[batch, samples] from sherpa-onnx, at the level of ordinary speech and at `rate`."""
    # No recording has a power of 1, so audio that was not standardised is left as it is.
    is_standardized = tf.abs(tf.reduce_mean(tf.square(audio), 1, keepdims=True) - 1) < 0.5
    audio *= tf.where(is_standardized, _SPEECH_LEVEL, 1.0)
    return audio if rate == SAMPLE_RATE else _resampled(audio, rate)


def every_20_ms(log_probs: tf.Tensor, model: EncoderConfig) -> tf.Tensor:
    """Repeats longer frames, which CTC reads as one. Shorter ones stay, as none can be spared."""
    ticks, rate = model.frame_samples * FRAMES_PER_SECOND, model.audio_sample_rate
    if ticks <= rate:
        return tf.identity(log_probs)
    common = math.gcd(ticks, rate)
    ticks, rate = ticks // common, rate // common
    count = (tf.shape(log_probs)[1] * ticks + rate - 1) // rate
    return tf.gather(log_probs, tf.range(count) * rate // ticks, axis=1)


def _resampled(audio: tf.Tensor, rate: int) -> tf.Tensor:
    """By a windowed sinc. Each `down` samples give `up`, as the channels of one convolution."""
    common = math.gcd(rate, SAMPLE_RATE)
    up, down = rate // common, SAMPLE_RATE // common
    band = _PASSED_BAND * min(1, up / down)
    reach = math.ceil(_ZERO_CROSSINGS / band)
    distances = np.arange(-reach, reach + down)[:, None] - np.arange(up) * down / up
    inside = np.sqrt(np.maximum(1 - (distances / reach) ** 2, 0))
    window = np.i0(_KAISER_BETA * inside) / np.i0(_KAISER_BETA) * (inside > 0)
    kernel = tf.constant((band * np.sinc(band * distances) * window)[:, None], tf.float32)
    padded = tf.pad(audio, [[0, 0], [reach, reach + down]])[:, :, None]
    samples = tf.reshape(tf.nn.conv1d(padded, kernel, down, "VALID"), [tf.shape(audio)[0], -1])
    return samples[:, : tf.shape(audio)[1] // down * up + tf.shape(audio)[1] % down * up // down]
