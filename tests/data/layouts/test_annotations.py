"""Annotations of long recordings: each format's dialects, and which tiers and files are read."""

import itertools
import os
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pympi
import pytest
from praatio import textgrid as praat

from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.layouts.annotations import stm, subtitles
from deepspeech_tf.data.layouts.annotations.document import MAX_BYTES
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.segmenting.settings import SegmentConfig
from tests.data.corpora import noise, outline, read, write, write_clip

SRT = "1\n00:00:00,500 --> 00:00:01,500\nsubtitle\n"


def spans(path, **settings):
    return [
        (row.offset, row.duration, row.text, row.speaker)
        if isinstance(row, Utterance)
        else (row.kind, row.line)
        for row in read(path, **settings)
    ]


def eaf(path, tiers, media=""):
    """A tier is its attributes and its annotations: (id, slot, slot, text) or (id, links, text).

    A slot is named by its time, or by letters if it has none.
    """
    slots, body = set(), ""
    for attributes, annotations in tiers:
        body += f"<TIER {attributes}>\n"
        for name, *place, text in annotations:
            tag, links = "REF_ANNOTATION", place[0]
            if len(place) == 2:
                tag, links = (
                    "ALIGNABLE_ANNOTATION",
                    'TIME_SLOT_REF1="{}" TIME_SLOT_REF2="{}"'.format(*place),
                )
                slots.update(place)
            body += f'<ANNOTATION><{tag} ANNOTATION_ID="{name}" {links}><ANNOTATION_VALUE>{text}'
            body += f"</ANNOTATION_VALUE></{tag}></ANNOTATION>\n"
        body += "</TIER>"
    values = {slot: f'TIME_VALUE="{slot}"' * isinstance(slot, int) for slot in slots}
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="{s}" {value}/>' for s, value in values.items())
    head = f"<HEADER>{media}</HEADER><TIME_ORDER>{order}</TIME_ORDER>"
    return write(path, f"<ANNOTATION_DOCUMENT>{head}{body}</ANNOTATION_DOCUMENT>")


def simple_eaf(path, *names, media=""):
    return eaf(path, [(f'TIER_ID="{n}"', [(n, 500, 1500, f"{n} says")]) for n in names], media)


@pytest.mark.parametrize("seed", range(5))
def test_random_tiers_read_as_pympi_and_praatio_wrote_them(tmp_path, seed):
    rng, document, grid, expected = random.Random(seed), pympi.Elan.Eaf(), praat.Textgrid(), {}
    for name in ("Ann", "Bé n"):
        times = sorted(rng.sample(range(1, 9_000_000), 20))
        texts = ["".join(rng.choices('a"<&!ሠ[1]=', k=rng.randint(1, 9))) for _ in range(10)]
        entries = list(zip(times[::2], times[1::2], texts, strict=True))
        expected[name] = [(a / 1000, (b - a) / 1000, text, name) for a, b, text in entries]
        document.add_tier(name)
        for entry in entries:
            document.add_annotation(name, *entry)
        seconds = [(a / 1000, b / 1000, text) for a, b, text in entries]
        grid.addTier(praat.IntervalTier(name, seconds, 0, 9000))
    grid.addTier(praat.PointTier("tones", [(1, "H")], 0, 9000))
    document.to_file(str(tmp_path / "a.eaf"))
    for form in ("long", "short"):
        grid.save(str(tmp_path / f"{form}.TextGrid"), f"{form}_textgrid", includeBlankSpaces=True)
    for file, name in itertools.product(tmp_path.iterdir(), expected):
        assert spans(file, tier=name) == expected[name]


def test_dependent_tiers_take_their_times_and_speaker_from_above(tmp_path):
    words = [("w2", 'ANNOTATION_REF="t" PREVIOUS_ANNOTATION="w1"', "now")]
    words.append(("w1", 'ANNOTATION_REF="t"', "go"))
    parts = [("p2", "x", 1200, "b"), ("p1", 500, "x", "a"), ("p3", 1200, 1500, "c")]
    tiers = [
        ('TIER_ID="ref" PARTICIPANT="Ann"', [("r", 500, 1500, "001"), ("e", 2000, 2500, "")]),
        ('TIER_ID="tx" PARENT_REF="ref"', [("t", 'ANNOTATION_REF="r"', "Go now")]),
        ('TIER_ID="words" PARENT_REF="tx"', words),
        ('TIER_ID="parts" PARENT_REF="ref"', parts),
        ('TIER_ID="loose"', [("l", "y", "z", "lost"), ("loop", 'ANNOTATION_REF="loop"', "lost")]),
    ]
    path = eaf(tmp_path / "a.eaf", tiers)
    assert spans(path, tier="tx") == [(0.5, 1, "Go now", "Ann")]
    assert spans(path, tier="words") == [(0.5, 1, "go now", "Ann")]
    assert spans(path, tier="parts") == [(0.5, 0.7, "a b", "Ann"), (1.2, 0.3, "c", "Ann")]
    assert spans(path, tier="loose") == [("bad_span", 14), ("bad_span", 15)]


@pytest.mark.parametrize(
    ("link", "files", "found"),
    [
        ('RELATIVE_MEDIA_URL="../tapes/x y.wav"', ["tapes/x y.wav", "eaf/a.wav"], 0),
        ('MEDIA_URL="file:///C:/old/x%20y.wav"', ["eaf/a.wav", "eaf/x y.wav"], 1),
        ('MEDIA_URL="file:///old/x.wav"', ["eaf/a.mp4", "eaf/a.WAV", "eaf/b.wav"], 1),
        ('MEDIA_URL="file://server/old/x.wav"', ["audio/x.flac"], 0),
    ],
)
def test_a_stale_link_is_mended_and_its_origin_kept(tmp_path, link, files, found):
    paths = [write(tmp_path / name, b"") for name in files]
    media = f'<MEDIA_DESCRIPTOR {link} TIME_ORIGIN="2000"/>'
    [row] = read(simple_eaf(tmp_path / "eaf/a.eaf", "tx", media=media))
    assert (row.audio, row.offset, row.duration) == (str(paths[found]), 2.5, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><ANNOTATION_DOCUMENT>&b;', "never expanded"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><ANNOTATION_DOCUMENT/>', "never expanded"),
        ("<ANNOTATION_DOCUMENT>\n<TIER>", "a.eaf:2 is not well-formed"),
        ("<html/>", "not an ELAN file"),
        ('<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="PAL-frames"/>', "video frames"),
        pytest.param("<ANNOTATION_DOCUMENT><!--" + "x" * 3_000_000, "over 1,000,000", id="long"),
    ],
)
def test_xml_that_cannot_be_trusted_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(write(tmp_path / "a.eaf", content))


@pytest.mark.parametrize("suffix", ["eaf", "TextGrid", "srt", "vtt", "stm"])
def test_a_huge_file_is_refused_unread(tmp_path, suffix):
    with open(tmp_path / f"a.{suffix}", "wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(UserError, match="limit of 64 MB"):
        read(file.name)


def test_a_textgrid_may_have_comments_and_a_wrong_size_is_named(tmp_path):
    text = '"ooTextFile" "TextGrid" ! 9 "no"\n0 3 <exists> 1\n"IntervalTier" "Ann - words" 0 3 2\n'
    text += '0 5e-1 ""\n.5 1.5 "say\n""yes""" ! 7\n'
    assert spans(write(tmp_path / "a.TextGrid", text)) == [(0.5, 1, 'say\n"yes"', "Ann")]
    for size, message in (("1", ":4 holds more"), ("1e99", ":5 is cut short")):
        with pytest.raises(UserError, match=message):
            read(write(tmp_path / "a.TextGrid", text.replace("3 2", f"3 {size}")))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.srt",
            "1\n0:0:1,5-->0:0:2.5 X1:4\n{\\an8}<font color=red>a <unk></font>\n\nb\n2\n"
            "00:00:0x,000 --> 00:00:04,000\nlost\n\n3\n01:00:00:000 --> 01:00:01:000\n42\n",
            [(1.5, 1, "a <unk> b", ""), ("bad_span", 7), (3600, 1, "42", "")],
        ),
        (
            "a.vtt",
            "WEBVTT\n\nSTYLE\n::cue {}\n\nfirst\n00:01.000 --> 00:02.000\n<v.loud Ann B>R&amp;D"
            " <ruby>本<rt>ほん</rt></ruby>\n\nNOTE\nno\n\n"
            "00:03.000 --> 00:04.000\n<v A>x\n<v B>y\n",
            [(1, 1, "R&D 本", "Ann B"), (3, 1, "x y", "")],
        ),
        (
            "a.vtt",
            "WEBVTT\n\n00:01.000 --> 00:02.000\n \ngo<00:01.500><c> on</c>\n\n00:02.000 --> "
            "00:02.010\ngo on\n \n\n00:03.000 --> 00:04.000\ngo on\nstop\n",
            [(1, 1, "go on", ""), (3, 1, "stop", "")],
        ),
        (
            "a.stm",
            "a 1 inter_segment_gap 0 1\na 1 ann 1 2 <o> { um / @ } the(2) end (a-1.0-2.0-F0)\n"
            "a 1 ann 2 3 <o> IGNORE_TIME_SEGMENT_IN_SCORING\na 1 ann\na 1 ann 5 4 x\n",
            [(1, 1, "um the end", "ann"), ("malformed_row", 4), ("bad_span", 5)],
        ),
        (
            "a.txt",
            "0,5\t1,5\tyes\n2\t2\tpoint\n3\t4\t\n500\t1500\tgo\n",
            [(0.5, 1, "yes", ""), ("bad_span", 2), ("bad_span", 4)],
        ),
    ],
)
def test_only_speech_is_read_and_a_bad_entry_takes_no_other(tmp_path, name, text, expected):
    assert spans(write(tmp_path / name, text)) == expected


@pytest.mark.parametrize("sides", ["AB", "12", "01"])
def test_stm_names_a_channel_unless_it_has_a_file_of_its_own(tmp_path, sides):
    write_clip(tmp_path / "call.wav", np.c_[noise(), noise()])
    write_clip(tmp_path / "mono.wav")
    lines = f"call {sides[0]} x 0 1 a\ncall {sides[1]} y 0 1 b\nmono {sides[1]} y 0 1 c"
    assert [row.channel for row in read(write(tmp_path / "all.stm", lines))] == [0, 1, None]


def test_tiers_are_listed_until_a_flag_chooses(tmp_path, caplog):
    simple_eaf(tmp_path / "a.eaf", "tx@Ann", "tx@Ben", "ft@Ann")
    simple_eaf(tmp_path / "b.eaf", "notes [1]")
    for settings in ({}, {"tier": "tx"}):
        with pytest.raises(UserError, match=r"(?s)--tier.*ft@Ann: 'ft@Ann says'\n  notes"):
            read(tmp_path, **settings)
    assert [row[-1] for row in spans(tmp_path, tier="tx@*")] == ["Ann", "Ben", 1]
    rows = read(tmp_path, tier=("*@Ann", "tx@Ann", "notes [1]", "typo"))
    assert [row.text for row in rows] == ["tx@Ann says", "ft@Ann says", "notes [1] says"]
    assert "matches --tier=typo" in caplog.text


def test_a_recording_is_read_from_one_file_only(tmp_path, caplog):
    for name in ("a.wav", "a.mp4"):
        write(tmp_path / name, b"")
    simple_eaf(tmp_path / "a.eaf", "tx")
    assert outline(tmp_path) == [("a.wav", "tx says")]
    write(tmp_path / "a.srt", SRT)
    with pytest.raises(UserError, match=r"a.eaf and .*a.srt both .*--transcript_suffix"):
        read(tmp_path)
    (tmp_path / "a.mp4").unlink()
    write(tmp_path / "a.txt", "plain")
    assert outline(tmp_path) == [("a.wav", "plain")] and "a.eaf (and 1 more)" in caplog.text
    assert outline(tmp_path, tier="tx") == [("a.wav", "tx says")]
    assert outline(tmp_path, transcript_suffix="srt") == [("a.wav", "subtitle")]
    simple_eaf(tmp_path / "copy.eaf", "tx", media='<MEDIA_DESCRIPTOR MEDIA_URL="a.wav"/>')
    with pytest.raises(UserError, match="both transcribe"):
        read(tmp_path, tier="tx")


def test_what_tools_left_near_plain_transcripts_changes_nothing(tmp_path):
    write(tmp_path / "clips/a.wav", b"")
    write(tmp_path / "clips/a.txt", "plain")
    for name in (
        "clips/a.srt",
        "clips/a.lab",
        "clips/tape.mts",
        "aligned/a.TextGrid",
        "test/b.eaf",
    ):
        write(tmp_path / name, "broken")
    assert outline(tmp_path) == [("a.wav", "plain")]


def test_a_recording_may_lack_a_transcript_where_none_is_needed(tmp_path):
    class Drafting(ReadingConfig):
        needs_text = False

    def rows(name):
        return [(Path(r.audio).name, r.text) for r in read_corpus([tmp_path / name], Drafting())]

    for name in ("a.wav", "b c.m4b"):
        write(tmp_path / "tapes" / name, b"")
    both = [("a.wav", ""), ("b c.m4b", "")]
    assert rows("tapes") == both
    lists = {
        "m.csv": "file\ntapes/a.wav\ntapes/b c.m4b",
        "m.txt": "tapes/a.wav\ntapes/b c.m4b",
        "m.json": '{"audio": "tapes/a.wav", "text": ""}\n{"audio": "tapes/b c.m4b"}',
        "k/wav.scp": "1 tapes/a.wav\n2 tapes/b c.m4b",
    }
    for name, text in lists.items():
        assert rows(write(tmp_path / name, text)) == both
    write(tmp_path / "tapes/a.srt", SRT)
    assert (rows("tapes/a.wav"), rows("tapes/b c.m4b")) == ([("a.wav", "subtitle")], both[1:])


@pytest.mark.parametrize(("start", "warns"), [(0.5, True), (0.6, False)])
def test_chosen_tiers_with_the_same_times_are_named(tmp_path, caplog, start, warns):
    grid = praat.Textgrid()
    grid.addTier(praat.IntervalTier("tx@Ann", [(0.5, 1.5, "awo")], 0, 2))
    grid.addTier(praat.IntervalTier("ft@Ann", [(start, 1.5, "yes")], 0, 2))
    grid.save(str(tmp_path / "a.TextGrid"), "short_textgrid", True)
    assert len(read(tmp_path / "a.TextGrid", tier=("*@Ann",))) == 2
    assert ("tx@Ann and ft@Ann have the same times" in caplog.text) == warns


def test_a_hesitation_mark_in_stm_is_no_word(tmp_path):
    stm = write(tmp_path / "a.stm", "a A ann 0 1 <o,f0,female> (%HESITATION) yes (go)\n")
    assert spans(stm) == [(0, 1, "yes (go)", "ann")]


@pytest.mark.parametrize("suffix", [".srt", ".wav"])
def test_naming_each_file_lists_their_folder_once(tmp_path, monkeypatch, suffix):
    for number in range(30):
        write(tmp_path / f"{number}.wav", b"")
        write(tmp_path / f"{number}.srt", SRT)
    os.utime(tmp_path, (1, 1))
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    config = SegmentConfig(export_dir="export", files=str(tmp_path), output_file="out.jsonl")
    rows = [row for path in tmp_path.glob(f"*{suffix}") for row in read_corpus([path], config)]
    assert [row.text for row in rows] == ["subtitle"] * 30 and listed == [str(tmp_path)]
    (tmp_path / "0.wav").rename(tmp_path / "0.flac")
    assert outline(tmp_path / "0.srt") == [("0.flac", "subtitle")]


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("a.srt", SRT, "a.srt"),
        ("a.vtt", "WEBVTT\n\n00:00.500 --> 00:01.500\nsubtitle\n", "a.vtt"),
        ("a.txt", "0.5\t1.5\tsubtitle\n", "a.txt"),
        ("a.txt", "subtitle\n", ""),
    ],
)
def test_blank_lines_are_not_held_in_memory(tmp_path, name, text, named):
    write(tmp_path / "a.wav", b"")
    read(write(tmp_path / name, text + "\n \n" * 3000).parent)  # This loads what reading needs.
    write(tmp_path / name, text + "\n \n" * 15_000)
    tracemalloc.start()
    rows, peak = outline(tmp_path / named), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == [("a.wav", "subtitle")] and peak < 1_500_000  # A held line takes 100 bytes.


@pytest.mark.parametrize("reader", [stm.read_stm, subtitles.read_subtitles])
def test_bad_lines_share_one_fault(tmp_path, reader):
    [tier] = reader(str(write(tmp_path / "a", "0:99 --> x\n" * 50)), None).tiers
    assert len(tier.segments) == 50 and len({id(bad.fault) for bad in tier.segments}) == 1
