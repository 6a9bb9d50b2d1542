"""Sound in a video is read on the clock that a player shows."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest

from deepspeech_tf.data.audio import AudioError, load_audio, open_audio

RATE = 16000
BEEPS = [4, 9, 44]


def beeps(times):
    samples = np.zeros(46 * RATE, np.float32)
    for at in times:
        samples[at * RATE :][: RATE // 4] = 0.5 * np.sin(np.arange(RATE // 4) / 3)
    return samples


def onsets(samples):
    loud = np.flatnonzero(abs(samples) > 0.2)
    return loud[np.diff(loud, prepend=-RATE) > RATE / 2] / RATE


def video(kind, *tracks, lost=(0, 0), default=0, clock_starts=0):
    with av.open(file := io.BytesIO(), "w", format=kind) as container:
        picture = container.add_stream("mpeg2video" if kind == "mpegts" else "mpeg4", rate=5)
        picture.width = picture.height = 16
        # PyAV 19's AAC encoder can loop for ever on tones amid digital silence.
        streams = [container.add_stream("libmp3lame", rate=RATE, layout="mono") for _ in tracks]
        for number, stream in enumerate(streams):
            stream.disposition = int(number == default)
        packets = []
        for number in range(5 * 46):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts = 5 * clock_starts + number
            packets += picture.encode(frame)
        packets += picture.encode()
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
            frame.rate, frame.pts, frame.time_base = RATE, clock_starts * RATE, Fraction(1, RATE)
            for packet in stream.encode(frame) + stream.encode():
                if not lost[0] - 0.2 < packet.pts * packet.time_base - clock_starts < lost[1] - 0.2:
                    packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return file.getvalue()


@pytest.mark.parametrize("lost", [(0, 3), (6, 8), (12, 40)])
@pytest.mark.parametrize(("kind", "clock_starts"), [("matroska", 0), ("mp4", 0), ("mpegts", 900)])
def test_a_late_start_or_a_gap_moves_nothing(kind, clock_starts, lost):
    content = video(kind, beeps(BEEPS), lost=lost, clock_starts=clock_starts)
    assert onsets(load_audio(content, RATE)) == pytest.approx(BEEPS, abs=0.1)
    for offset in (1, 2.5, 7, 20, 43):
        due = [at - offset for at in BEEPS if at > offset]
        assert onsets(load_audio(content, RATE, offset)) == pytest.approx(due, abs=0.1)


def test_streams_that_were_joined_follow_each_other():
    part = video("mpegts", beeps([4]))
    first, second = onsets(load_audio(part * 2, RATE))
    assert second - first == pytest.approx(46, abs=0.2)


@pytest.mark.parametrize(("track", "beep"), [(None, 9), (0, 4), (1, 9)])
def test_the_default_track_is_read_unless_another_is_named(track, beep):
    content = video("matroska", beeps([4]), beeps([9]), default=1)
    with open_audio(content, track=track) as recording:
        assert onsets(np.concatenate([*recording.blocks()])) == pytest.approx([beep], abs=0.1)
    with pytest.raises(AudioError, match="no audio track 2, for its last is 1"):
        open_audio(content, track=2).__enter__()
