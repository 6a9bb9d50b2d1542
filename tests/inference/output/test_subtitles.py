import io
import itertools

import numpy as np
import pytest

from deepspeech_tf.decoding.words import Transcript, Word, joined, read_path, text_of
from deepspeech_tf.inference.output.elan import eaf
from deepspeech_tf.inference.output.subtitles import cues, srt, vtt
from deepspeech_tf.text.alphabet import Alphabet


def random_words(seed):
    random = np.random.default_rng(seed)
    words, now = [], 0.0
    for _ in range(200):
        start = now + random.choice([0, 0.05, 0.3, 2], p=[0.4, 0.4, 0.17, 0.03])
        now = start + random.uniform(0.02, random.choice([0.2, 1.2]))
        words.append(
            Word("".join(random.choice(list("abc"), random.integers(1, 14))), start, now, 1)
        )
    return words


def test_the_two_formats():
    words = [Word("hello", 0.5, 1, 1), Word("world", 1.1, 2, 1), Word("bye", 3599.9996, 3600.2, 1)]
    assert srt(words) == (
        "1\n00:00:00,500 --> 00:00:02,000\nhello world\n\n2\n01:00:00,000 --> 01:00:01,000\nbye\n\n"
    )
    assert vtt(words[:2]) == "WEBVTT\n\n00:00:00.500 --> 00:00:02.000\nhello world\n\n"
    assert (srt([]), vtt([])) == ("", "WEBVTT\n\n")


@pytest.mark.parametrize("seed", range(10))
def test_cues_keep_every_word_and_are_readable(seed):
    words = random_words(seed)
    found = cues(words)
    assert [word for cue in found for word in cue.words] == words
    assert all(a.end <= b.start for a, b in itertools.pairwise(found))
    for cue, block in zip(found, srt(words).strip().split("\n\n"), strict=True):
        lines = block.split("\n")[2:]
        assert " ".join(lines) == cue.text
        assert len(lines) <= 2 and max(map(len, lines)) <= 42
        assert cue.start == cue.words[0].start and cue.words[-1].end <= cue.end <= cue.start + 7
        assert all(b.start - a.end < 0.8 for a, b in itertools.pairwise(cue.words))


@pytest.mark.parametrize(("write", "name"), [(srt, "srt"), (vtt, "webvtt")])
def test_ffmpeg_reads_the_same_cues(write, name):
    av = pytest.importorskip("av")
    words = random_words(0)
    with av.open(io.BytesIO(write(words).encode()), format=name) as container:
        packets = [packet for packet in container.demux() if packet.size]
        for cue, packet in zip(cues(words), packets, strict=True):
            assert bytes(packet).decode().split() == cue.text.split()
            assert float(packet.pts * packet.time_base) == pytest.approx(cue.start, abs=1e-3)


def test_wide_scripts_get_half_as_many_characters_and_no_spaces():
    words = [Word("語", i / 10, i / 10 + 0.1, 1) for i in range(100)]
    lines = [line for line in srt(words).split("\n") if "語" in line]
    assert "".join(lines) == "語" * 100
    assert max(map(len, lines)) == 21


def test_words_are_never_read_as_markup():
    words = [Word(text, 0, 1, 1) for text in ("<b>", "-->", "a&b", "{\\an8}", "x\n\ny")]
    assert vtt(words).split("\n")[3] == "&lt;b&gt; --&gt; a&amp;b {\\an8} x y"
    assert not set(srt(words).split("\n")[2]) & set("<>{}")


@pytest.mark.parametrize("width", [16, 60])
def test_lines_fill_the_width_that_is_asked_for(width):
    lines = [line for line in srt(random_words(0), width).splitlines() if "-->" not in line]
    assert width - 8 <= max(map(len, lines)) <= width
    assert " ".join(lines).count("a") == sum(word.word.count("a") for word in random_words(0))


def heard(text):
    """A word for each letter and its marks, as a model of that script gives them."""
    alphabet = Alphabet.from_texts([text])
    path = np.array([label for each in alphabet.encode(text) for label in (each, alphabet.blank)])
    return read_path(path, np.zeros((len(path), alphabet.num_classes)), alphabet, 0.02)[1]


@pytest.mark.parametrize(
    "text", ["ฝนตก รถติดมาก", "ສະບາຍດີ ທຸກຄົນ", "ང ལྷ སར འགྲོ", "你好 世界", "ใช้ wifi ได้"]
)
def test_the_spaces_of_a_script_that_has_few_are_kept(text):
    assert f"\n{text}\n" in srt(heard(text)) and f">{text}<" in eaf(heard(text))


@pytest.mark.parametrize("width", range(8, 12))
@pytest.mark.parametrize(
    "syllables",
    [
        "วัน นี้ ผม ไป ตลาด นะ เรา ไม่ ได้ กิน ข้าว",
        "ང་ ལྷ་ སར་ འགྲོ་ གི་ ཡིན་ ཁྱེད་ རང་ ག་ པར་",
        "ខ្ញុំ ស្រលាញ់ អ្នក ខ្ញុំ ទៅ ផ្សារ",
    ],
)
def test_no_line_breaks_inside_a_syllable(syllables, width):
    written = srt(heard(syllables.replace(" ", "")), width)
    lines = [line for line in written.splitlines() if not line.isascii()]
    assert "".join(lines) == syllables.replace(" ", "") and len(lines) > 1
    ends = set(itertools.accumulate(map(len, syllables.split())))
    assert set(itertools.accumulate(map(len, lines))) <= ends


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [("ฝนตก", "รถติด", "ฝนตก รถติด"), ("ང་", "ལྷ", "ང་ལྷ"), ("你", "好", "你好")],
)
def test_a_pause_is_a_space_where_the_script_writes_one(first, second, text):
    transcript = joined([Transcript(part, heard(part)) for part in (first, second)])
    assert transcript.text == text_of(transcript.words) == text


def test_a_cue_has_one_speaker_and_names_them():
    words = [Word("yes", 1, 1.2, 1, "speaker 1"), Word("no", 1.3, 1.5, 1, "speaker 2")]
    assert "--> 00:00:01.300\n<v speaker 1>yes\n" in vtt(words) and "<v speaker 2>no" in vtt(words)
    assert "\n[speaker 1] yes\n" in srt(words) and "\n[speaker 2] no\n" in srt(words)
