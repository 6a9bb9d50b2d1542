import csv
import itertools
import wave

import numpy as np
import pytest

from deepspeech_tf.demo.corpus import PARTS, SAMPLE_RATE, SHIPPED, Clip, pack, read_clips, unpack


@pytest.fixture(scope="module")
def shipped():
    return {part: list(read_clips(part)) for part in PARTS}


def test_the_shipped_corpus_is_small():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 2_000_000


@pytest.mark.parametrize("attribute", ["text", "voice"])
def test_no_two_parts_share_a_sentence_or_a_voice(shipped, attribute):
    values = [{getattr(clip, attribute) for clip in clips} for clips in shipped.values()]
    for one, other in itertools.combinations(values, 2):
        assert one and other and not one & other


def test_training_holds_every_word_that_is_tested(shipped):
    words = {part: {w for clip in shipped[part] for w in clip.text.split()} for part in PARTS}
    assert words["dev"] | words["test"] <= words["train"]


def test_every_span_holds_speech_and_starts_and_ends_in_a_pause(shipped):
    for clip in itertools.chain(*shipped.values()):
        edges = np.concatenate([clip.samples[:160], clip.samples[-160:]])
        assert 0.1 < np.abs(clip.samples).max() < 1
        assert np.abs(edges).max() < 0.02


def test_packing_keeps_each_clip_in_its_place(tmp_path):
    rng = np.random.default_rng(0)
    clips = []
    for number, length in enumerate(rng.integers(3000, 9000, size=6)):
        tone = np.sin(2 * np.pi * (200 + 70 * number) * np.arange(length) / SAMPLE_RATE)
        clips.append(Clip(f'say "{number}", twice', "tone", (0.5 * tone).astype(np.float32)))
    pack(clips, tmp_path, "part")
    for given, read in zip(clips, read_clips("part", tmp_path), strict=True):
        assert (read.text, read.voice) == (given.text, given.voice)
        assert np.corrcoef(given.samples, read.samples)[0, 1] > 0.9


def test_unpacking_gives_mozillas_csv_and_plain_wav_files(tmp_path, shipped):
    listed = unpack("dev", tmp_path)
    rows = list(csv.DictReader((tmp_path / "dev.csv").read_text().splitlines()))
    assert listed == [(tmp_path / row["wav_filename"], row["transcript"]) for row in rows]
    for row, clip in zip(rows, shipped["dev"], strict=True):
        path = tmp_path / row["wav_filename"]
        with wave.open(str(path)) as wav:
            assert wav.getparams()[:3] == (1, 2, SAMPLE_RATE)
            samples = np.frombuffer(wav.readframes(wav.getnframes()), "<i2") / 32768
        np.testing.assert_allclose(samples, clip.samples, atol=1e-4)
        assert (int(row["wav_filesize"]), row["transcript"]) == (path.stat().st_size, clip.text)


def test_unpacking_again_mends_damage_and_leaves_the_rest_untouched(tmp_path):
    (cut, _), (lost, _), (whole, _), *_ = unpack("dev", tmp_path)
    contents, written = (cut.read_bytes(), lost.read_bytes()), whole.stat()
    cut.write_bytes(contents[0][:100])
    lost.unlink()
    unpack("dev", tmp_path)
    assert (cut.read_bytes(), lost.read_bytes()) == contents
    assert (whole.stat().st_ino, whole.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
