import io

import av
import numpy as np
import soundfile

from tests.data.corpora import RATE, noise

SAMPLES = noise()
VARIABLE_BIT_RATE = {"flags": "+qscale", "global_quality": "300"}


def sweep(seconds, rate):
    """A rising tone, so that no two parts are alike."""
    times = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (100 * times + 20 * times**2))).astype(np.float32)


def encoded(samples=SAMPLES, rate=RATE, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def encoded_by_ffmpeg(
    samples, container, codec, rate=48000, options=None, codec_options=None, title=None
):
    file = io.BytesIO()
    with av.open(file, "w", format=container, options=options) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono", options=codec_options)
        if title:
            output.metadata["title"] = stream.metadata["title"] = title
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
