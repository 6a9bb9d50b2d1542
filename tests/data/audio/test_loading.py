import contextlib
import io
import os
import random
import socket
import struct
import tracemalloc

import av
import numpy as np
import pytest

from deepspeech_tf.data.audio import (
    AudioError,
    AudioTooLong,
    Resampler,
    load_audio,
    open_audio,
    resample,
    stream_audio,
)
from tests.data.audio.encoding import SAMPLES, VARIABLE_BIT_RATE, encoded, encoded_by_ffmpeg, sweep
from tests.data.corpora import RATE, noise, write, write_clip


def with_data_size(content, size):
    at = content.index(b"data") + 4
    return content[:at] + struct.pack("<I", size) + content[at + 4 :]


def is_cut_short(content):
    with open_audio(content) as recording:
        list(recording.blocks())
    return recording.is_cut_short


@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("WAVEX", "PCM_24"),
        *((format, "PCM_16") for format in ("FLAC", "NIST", "AIFF", "RF64")),
    ],
)
def test_lossless_forms_give_the_same_samples_whatever_the_suffix(tmp_path, format, subtype):
    content = encoded(format=format, subtype=subtype)
    for source in (content, write(tmp_path / "a.raw", content), write(tmp_path / "a.mp3", content)):
        samples = load_audio(source, RATE)
        assert samples.dtype == np.float32
        np.testing.assert_array_equal(samples, SAMPLES)


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44100, 2), (96000, 6)])
def test_channels_are_averaged_and_resampled(rate, channels):
    gains = np.linspace(0.5, 1.5, channels) if channels > 1 else [1.0]
    samples = load_audio(encoded(np.outer(sweep(1, rate), gains), rate), RATE)
    assert len(samples) == RATE
    np.testing.assert_allclose(samples[200:-200], sweep(1, RATE)[200:-200], atol=1e-3)


@pytest.mark.parametrize("size", [0, 2048, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_false_wav_size_gives_the_samples_that_are_there(tmp_path, size):
    content = with_data_size(encoded(), size)
    np.testing.assert_array_equal(load_audio(write(tmp_path / "a.wav", content), RATE), SAMPLES)
    np.testing.assert_array_equal(load_audio(content, RATE, 0.5, 0.25), SAMPLES[8000:12000])
    assert not is_cut_short(content)


@pytest.mark.parametrize("trailer", [b"LIST\x20\0\0\0" + bytes(32), b"TAG" + b"x" * 125])
@pytest.mark.parametrize("count", [0, 1000])
def test_metadata_after_the_samples_is_not_heard(trailer, count):
    np.testing.assert_array_equal(
        load_audio(encoded(SAMPLES[:count]) + trailer, RATE), SAMPLES[:count]
    )


def test_a_truncated_file_is_known_for_one():
    for format in ("WAV", "MP3"):
        content = encoded(format=format)
        assert not is_cut_short(content)
        assert is_cut_short(content[: len(content) // 2])
    with pytest.raises(AudioError, match="damaged or cut short"):
        load_audio(encoded(format="FLAC")[:10_000], RATE)


def test_a_flac_file_of_unknown_length_is_read_to_its_end():
    content = bytearray(encoded(format="FLAC"))
    content[22:26] = bytes(4)
    np.testing.assert_array_equal(load_audio(bytes(content), RATE), SAMPLES)
    with pytest.raises(AudioTooLong):
        load_audio(bytes(content), RATE, max_seconds=0.5)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_an_mp3_file_that_states_no_length_is_read_to_its_end(rate):
    # The costly first frames make a guess from their size far too short.
    samples = np.concatenate([noise(0.3, rate=rate), np.zeros(3 * rate, np.float32)])
    options = {"write_xing": "0"}
    content = encoded_by_ffmpeg(samples, "mp3", "libmp3lame", rate, options, VARIABLE_BIT_RATE)
    assert 3.3 <= len(load_audio(content, RATE, max_seconds=4)) / RATE < 3.5
    assert not is_cut_short(content)


def test_joined_mp3_files_are_read_whole():
    assert 2 <= len(load_audio(encoded(format="MP3") * 2, RATE)) / RATE < 2.3


@pytest.mark.parametrize(
    "encode",
    [
        lambda samples: encoded(samples, RATE, "FLAC"),
        lambda samples: encoded(samples, RATE, "MP3"),
        lambda samples: encoded(samples, RATE, "OGG", "VORBIS"),
        lambda samples: encoded(samples, RATE, "WAV", "GSM610"),
        lambda samples: encoded_by_ffmpeg(samples, "mp4", "aac", RATE),
        lambda samples: encoded_by_ffmpeg(samples, "webm", "libopus", RATE),
        lambda samples: encoded_by_ffmpeg(samples, "matroska", "flac", RATE),
    ],
    ids=["flac", "mp3", "vorbis", "gsm", "m4a", "webm", "mka"],
)
def test_a_span_is_that_part_of_the_whole(encode):
    original = sweep(5, RATE)
    content = encode(original)
    whole = load_audio(content, RATE)
    assert np.corrcoef(whole[: len(original)], original)[0, 1] > 0.95
    for offset in (0.25, 3.21):
        span, start = load_audio(content, RATE, offset, 0.5)[100:-100], round(offset * RATE) + 100
        assert len(span) == 7800
        # WebM keeps time in whole milliseconds.
        shifted = (whole[start + lag :][: len(span)] for lag in range(-16, 17))
        assert min(np.abs(span - part).max() for part in shifted) < 0.01
    with pytest.raises(AudioError, match="ends before the offset of 9 s"):
        load_audio(content, RATE, 9.0, 1.0)


def test_blocks_of_any_size_resample_alike_and_to_the_planned_length():
    rng = random.Random(0)
    for _ in range(40):
        rates = rng.sample([4000, 8000, 16000, 17600, 22050, 44100, 48000], 2)
        samples = SAMPLES[: rng.choice([0, 1, 3, rng.randrange(RATE)])]
        whole, resampler = resample(samples, *rates), Resampler(*rates)
        assert len(whole) == round(len(samples) / rates[0] * rates[1])
        blocks = np.split(samples, sorted(rng.choices(range(RATE), k=3)))
        parts = [*map(resampler.feed, blocks), resampler.finish()]
        np.testing.assert_array_equal(np.concatenate(parts), whole)


def test_a_stream_gives_the_samples_of_a_load():
    content = encoded(np.tile(noise(7, rate=44100)[:, None], 2), 44100)
    blocks = list(stream_audio(content, RATE))
    assert len(blocks) > 2
    np.testing.assert_array_equal(np.concatenate(blocks), load_audio(content, RATE))


def test_two_hours_are_refused_at_once_but_can_be_sought_in_and_streamed(tmp_path):
    path = write(tmp_path / "a.wav", with_data_size(encoded([], 1000), 0))
    os.truncate(path, 44 + 2 * 1000 * 7200)
    tracemalloc.start()
    try:
        with pytest.raises(AudioTooLong, match="limit of 3600 s") as error:
            load_audio(path, RATE)
        assert len(load_audio(path, RATE, 7000, 1)) == RATE
        assert tracemalloc.get_traced_memory()[1] < 1e6
        assert sum(map(len, stream_audio(path, 1000))) == 7200 * 1000
        assert tracemalloc.get_traced_memory()[1] < 1e7
    finally:
        tracemalloc.stop()
    assert error.value.seconds == 7200


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is an empty file"),
        (b"version https://git-lfs.example.invalid/spec/v1\n", "format"),
        (encoded([0.0, np.nan], subtype="FLOAT"), "NaN"),
        (encoded([0.0, 1e30], subtype="FLOAT"), "far out of range"),
        (encoded(rate=1), "rate of 1 Hz"),
        (encoded(rate=10_000_000), "rate of 10,000,000 Hz"),
        (encoded(np.zeros((4, 65))), "65 channels"),
    ],
    ids=range(7),
)
def test_bad_audio_is_named_and_leaves_no_file_open(tmp_path, content, message):
    path = write(tmp_path / "a.wav", content)
    open_before = len(os.listdir("/dev/fd"))
    with pytest.raises(AudioError, match=f"a.wav .*{message}"):
        load_audio(path, RATE)
    assert len(os.listdir("/dev/fd")) == open_before


def test_a_pipe_or_a_folder_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    for path in (tmp_path / "pipe.wav", tmp_path):
        with pytest.raises(AudioError, match="Not a regular file"):
            load_audio(path, RATE)


@pytest.mark.parametrize("container", ["mp4", "matroska"])
@pytest.mark.parametrize("title", [b"Cafe!", b"Caf\xe9\xff"])
def test_media_is_read_whatever_the_encoding_of_its_tags(container, title):
    content = encoded_by_ffmpeg(SAMPLES, container, "alac", RATE, title="Cafe!")
    assert b"Cafe!" in content
    found = load_audio(content.replace(b"Cafe!", title), RATE)
    np.testing.assert_allclose(found, SAMPLES, atol=1e-4)


@pytest.mark.parametrize("has_sound", [True, False])
def test_a_video_gives_its_sound(has_sound):
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as output:
        video = output.add_stream("mpeg4", rate=1, width=16, height=16)
        if has_sound:
            sound = output.add_stream("pcm_f32le", rate=RATE, layout="stereo")
            both = np.stack([2 * SAMPLES, 0 * SAMPLES])
            frame = av.AudioFrame.from_ndarray(both, format="fltp", layout="stereo")
            frame.rate, frame.pts = RATE, 0
            output.mux([*sound.encode(frame), *sound.encode(None)])
        picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
        output.mux([*video.encode(picture), *video.encode(None)])
    if has_sound:
        np.testing.assert_array_equal(load_audio(file.getvalue(), RATE), SAMPLES)
    else:
        with pytest.raises(AudioError, match="no audio track"):
            load_audio(file.getvalue(), RATE)


def test_playlists_open_no_other_file_and_no_url(tmp_path, monkeypatch):
    write(tmp_path / "b.ts", encoded_by_ffmpeg(SAMPLES, "mpegts", "mp2"))
    write_clip(tmp_path / "a.wav")
    monkeypatch.chdir(tmp_path)
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/b.ts"
        scripts = ["ffconcat version 1.0\nfile a.wav\n", *map(playlist.format, ["b.ts", url])]
        for script in scripts:
            for source in (script.encode(), write(tmp_path / "list.m3u8", script)):
                with pytest.raises(AudioError, match="no known audio format"):
                    load_audio(source, RATE)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("format", ["WAV", "FLAC", "MP3", "OGG", "mp4", "matroska"])
@pytest.mark.parametrize("rounds", [40, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_damaged_audio_ends_in_samples_or_in_our_own_error(format, rounds):
    rng, samples, decoded = random.Random(rounds), SAMPLES[:3000], 0
    is_ours = format.isupper()
    original = (
        encoded(samples, RATE, format) if is_ours else encoded_by_ffmpeg(samples, format, "aac")
    )
    for _ in range(rounds):
        content = bytearray(original[: rng.choice([None, None, rng.randrange(1, len(original))])])
        for _ in range(rng.randint(0, 3)):
            at = rng.randrange(min(len(content), rng.choice([60, 10**6])))
            content[at] = rng.choice([0, 255, rng.randrange(256)])
        with contextlib.suppress(AudioError):
            found = load_audio(bytes(content), RATE, rng.choice([None, 0.01, 2.0]), max_seconds=10)
            assert found.ndim == 1 and np.isfinite(found).all()
            decoded += 1
    assert 0 < decoded < rounds
