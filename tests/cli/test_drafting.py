"""`transcribe` by speaker, and into partly transcribed files, and the corpora that come of them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pympi
import pytest
import soundfile
from praatio import textgrid as praat

from deepspeech_tf.cli.transcribe import COMMAND
from deepspeech_tf.data.utterance import LeftOut, Utterance
from tests.data.corpora import read
from tests.support.live import room, talk
from tests.support.tones import RATE, synthesize

TURNS = ["bad cab", "ace", "dab bed", "cede abba"]


@pytest.fixture
def transcribe(fake_export, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("c")

    def run(*arguments):
        status = COMMAND.run([f"--export_dir={fake_export}", *arguments])
        return status, *capsys.readouterr()

    return run


def interview(gains=(1, 1), crosstalk=0.3, starts=(1, 3, 5, 7)):
    """So loud that the model would transcribe the crosstalk too."""
    audio = np.column_stack([room(11, 1), room(11, 2)])
    for number, (start, text) in enumerate(zip(starts, TURNS, strict=True)):
        shares = np.where(np.arange(2) == number % 2, 1, crosstalk) * gains
        audio[round(start * RATE) :][: len(synthesize(text))] += 3 * np.outer(
            synthesize(text), shares
        )
    soundfile.write("c/a.wav", audio, RATE, "FLOAT")


def texts_by_speaker(out):
    words = json.loads(out)["words"]
    return {
        s: " ".join(w["word"] for w in words if w["speaker"] == s)
        for s in {w["speaker"] for w in words}
    }


@pytest.mark.parametrize("gains", [(1, 1), (1, 2.5), (2.5, 1)])
def test_each_microphone_gives_its_owners_words_whatever_its_gain(transcribe, gains):
    interview(gains)
    out = transcribe("--channel=each", "--output_format=jsonl", "c/a.wav")[1]
    assert json.loads(out)["text"] == " ".join(TURNS)
    assert texts_by_speaker(out) == {"channel 0": "bad cab dab bed", "channel 1": "ace cede abba"}


def test_two_who_speak_at_once_both_keep_their_words(transcribe):
    interview(crosstalk=0.1, starts=(1, 3, 5, 5))
    out = transcribe("--channel=each", "--output_format=jsonl", "c/a.wav")[1]
    assert texts_by_speaker(out) == {"channel 0": "bad cab dab bed", "channel 1": "ace cede abba"}
    cues = transcribe("--channel=each", "--output_format=vtt", "c/a.wav")[1]
    assert cues.count("00:00:05.100 --> ") == 2 and "<v channel 1>cede abba" in cues


@pytest.mark.parametrize("gains", [(1,), (1, 1), (1, 0), (1, 0.5)])
def test_one_voice_on_every_channel_is_written_once(transcribe, gains):
    soundfile.write("c/a.wav", np.outer(talk(1, "bad", 9, "cab"), gains), RATE)
    assert transcribe("--channel=each", "c/a.wav")[1] == "[channel 0] bad cab\n"


def test_a_channel_or_track_that_is_not_there_fails_that_file_alone(transcribe):
    interview(crosstalk=0)
    soundfile.write("c/mono.wav", synthesize("ab"), RATE)
    status, out, err = transcribe("--channel=1", "c")
    assert (status, out) == (1, "c/a.wav\tace cede abba\n") and "mono.wav has no channel 1" in err
    assert "mono.wav has no audio track 1" in transcribe("--audio_track=1", "c/mono.wav")[2]
    Path("c/broken.wav").write_bytes(b"RIFF")
    status, out, err = transcribe("--channel=each", "c")
    assert (status, len(out.splitlines())) == (1, 2) and "broken.wav is damaged" in err


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        ("--channel=left c", "give each, or a number"),
        ("--channel=each --speakers=2 c", "drop one"),
        ("--channel=0 -", "needs a file"),
        ("--fill_untranscribed c", "--output_dir"),
        ("--fill_untranscribed --output_dir=c/filled c", "outside"),
        ("--fill_untranscribed --output_dir=c c/a.wav", "outside"),
        ("--fill_untranscribed --output_dir=out --output_format=srt c", "writes tiers"),
    ],
)
def test_flags_that_cannot_work_are_refused(transcribe, flags, cure):
    interview()
    status, out, err = transcribe(*flags.split())
    assert (status, out) == (1, "") and cure in err and os.listdir("c") == ["a.wav"]


def correct(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def kept(path, **settings):
    return [row for row in read(path, **settings) if isinstance(row, Utterance)]


@pytest.mark.parametrize(("form", "suffix"), [("eaf", ".eaf"), ("textgrid", ".TextGrid")])
def test_a_draft_by_channel_is_a_corpus_once_corrected(transcribe, form, suffix):
    interview()
    assert transcribe("--channel=each", f"--output_format={form}", "c")[0] == 0
    assert [type(row) for row in read("c")] == [LeftOut] * 4
    correct(Path(f"c/a{suffix}"), "dab bed", "dab bad")
    assert [row.text for row in kept("c")] == ["bad cab", "dab bad"]
    correct(Path(f"c/a{suffix}"), "cede abba", "cede")
    rows = [(row.speaker, row.channel) for row in kept("c", tier="tx")]
    assert rows == [("c/a channel 0", 0)] * 2 + [("c/a channel 1", 1)] * 2


def test_a_draft_of_one_channel_is_trained_on_that_channel(transcribe):
    interview(crosstalk=0)
    transcribe("--channel=1", "--output_format=eaf", "c")
    os.rename("c/a.eaf", "c/a.checked.eaf")
    assert [(row.text, row.channel) for row in kept("c")] == [("ace", 1), ("cede abba", 1)]


def own_elan(path, spans, origin=0):
    document = pympi.Elan.Eaf(author="Ann")
    document.add_linked_file("file:///gone/a.wav", "./a.wav", "audio/x-wav", origin or None)
    document.add_tier("words", part="Ann")
    document.add_linguistic_type("gloss", "Symbolic_Association", timealignable=False)
    document.add_tier("gloss", "gloss", parent="words")
    for start, end in spans:
        document.add_annotation(
            "words", round(1000 * start) - origin, round(1000 * end) - origin, "mine"
        )
    document.to_file(str(path))


def own_textgrid(path, spans, form="long_textgrid"):
    grid = praat.Textgrid(0, 9)
    grid.addTier(praat.IntervalTier("words", [(*span, "mine") for span in spans], 0, 9))
    grid.addTier(praat.PointTier("tones", [(1.5, 'H"')], 0, 9))
    grid.save(str(path), form, includeBlankSpaces=True)


def tiers_of(path):
    if path.suffix == ".eaf":
        document = pympi.Elan.Eaf(str(path))
        return {name: document.get_annotation_data_for_tier(name) for name in document.tiers}
    grid = praat.openTextgrid(str(path), False, reportingMode="error")
    return {tier.name: tier.entries for tier in grid.tiers}


OWN = {
    "elan": ("a.eaf", own_elan),
    "elan that starts late": ("story.eaf", lambda *given: own_elan(*given, origin=500)),
    "long": ("a.TextGrid", own_textgrid),
    "short": ("a.TextGrid", lambda *given: own_textgrid(*given, "short_textgrid")),
}


@pytest.mark.parametrize("named", ["c", "c/a.wav"])
@pytest.mark.parametrize(("name", "make"), OWN.values(), ids=OWN)
def test_only_what_is_empty_is_drafted_and_every_tier_is_kept(transcribe, name, make, named):
    interview()
    make(original := Path("c", name), [(1, 3.05), (5, 6)])
    before = original.read_bytes()
    assert transcribe("--fill_untranscribed", "--output_dir=out", named)[0] == 0
    copy = Path("out", name)
    assert original.read_bytes() == before and tiers_of(original).items() <= tiers_of(copy).items()
    assert [each[2] for each in tiers_of(copy)["utterances@draft"]] == ["ace", "cede abba"]
    if copy.suffix == ".eaf":
        assert {row.audio for row in read("out")} == {os.path.abspath("c/a.wav")}
    original.unlink()
    copy = Path(shutil.copy(copy, "c"))  # A TextGrid leaves its record behind.
    assert [row.text for row in kept("c")] == ["mine"] * 2
    correct(copy, "cede abba", "cede")
    rows = sorted(kept("c", tier="words"), key=lambda row: row.offset)
    assert kept("c") == kept("c", tier="words")
    assert [row.text for row in rows] == ["mine", "ace", "mine", "cede"]
    assert [row.offset for row in rows] == pytest.approx([1, 3.05, 5, 6.8], abs=0.03)


def test_a_copy_can_be_filled_again_and_stays_a_draft(transcribe):
    interview()
    own_elan(Path("c/a.eaf"), [(1, 6)])
    transcribe("--fill_untranscribed", "--output_dir=one", "c")
    assert (
        "skipped 1" in transcribe("--fill_untranscribed", "--output_dir=one", "--overwrite", "c")[2]
    )
    assert (
        transcribe("--fill_untranscribed", "--output_dir=two", "--tier=utt*", "one/a.eaf")[0] == 0
    )
    assert len(tiers_of(Path("two/a.eaf"))["utterances@draft (2)"]) == 3
    assert {row.text for row in kept("two", tier=["words", "utterances*"])} == {"mine"}


def test_a_damaged_file_fails_alone_and_a_recording_without_one_is_drafted_whole(transcribe):
    interview()
    shutil.copy("c/a.wav", "c/b.wav")
    Path("c/a.eaf").write_text("<ANNOTATION_DOCUMENT>")
    status, _, err = transcribe("--fill_untranscribed", "--output_dir=out", "c")
    assert status == 1 and "a.eaf:1" in err and os.listdir("out") == ["b.eaf"]
    assert len(tiers_of(Path("out/b.eaf"))["utterances"]) == 4
    Path("c/a.eaf").write_text("")
    assert transcribe("--fill_untranscribed", "--output_dir=out", "c")[0] == 0
    assert len(tiers_of(Path("out/a.eaf"))["utterances@draft"]) == 4


def test_a_checked_file_is_not_filled(transcribe):
    interview()
    own_textgrid(Path("c/a.checked.TextGrid"), [(1, 2)])
    assert transcribe("--fill_untranscribed", "--output_dir=out", "c")[0] == 0
    assert not Path("out").exists()


def test_a_persons_own_utterances_are_read_with_the_corrected_ones(transcribe):
    interview()
    own_textgrid(original := Path("c/a.TextGrid"), [(1, 6)])
    correct(original, '"words"', '"utterances"')
    transcribe("--fill_untranscribed", "--output_dir=out", "c")
    correct(Path(shutil.copy("out/a.TextGrid", "c")), "cede abba", "cede")
    assert [row.text for row in kept("c", tier="utterances")] == ["mine", "cede"]


def rename(grid):
    grid.renameTier("utterances@channel 0", "Ann")
    grid.renameTier("utterances@channel 1", "utterances@Bob")


def merge(grid):
    for entry in grid.removeTier("utterances@channel 1").entries:
        grid.getTier("utterances@channel 0").insertEntry(entry)


def without(*kinds):
    return lambda grid: [grid.removeTier(n) for n in grid.tierNames if n.startswith(kinds)]


TIDYING = [
    [rename],
    [merge],
    [without("doubtful"), rename],
    [without("words")],
    [without("words", "doubtful")],
]


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("changes", TIDYING)
def test_tidying_the_tiers_corrects_no_row_and_needs_no_flag(transcribe, changes, has_record):
    interview()
    transcribe("--channel=each", "--output_format=textgrid", "c")
    if not has_record:
        shutil.rmtree("c/.deepspeech-tf-drafts")
    grid = praat.openTextgrid("c/a.TextGrid", False)
    for change in changes:
        change(grid)
    grid.save("c/a.TextGrid", "long_textgrid", includeBlankSpaces=True)
    assert [type(row) for row in read("c")] == [LeftOut] * 4
    os.rename("c/a.TextGrid", "c/a.checked.TextGrid")
    rows = sorted(kept("c"), key=lambda row: row.offset)
    assert [row.text for row in rows] == TURNS
    assert merge in changes or [row.channel for row in rows] == [0, 1, 0, 1]


@pytest.mark.parametrize(("form", "suffix"), [("srt", ".srt"), ("vtt", ".vtt"), ("text", ".txt")])
def test_naming_the_speakers_corrects_no_text(transcribe, form, suffix):
    interview()
    transcribe("--channel=each", f"--output_format={form}", "--output_dir=c", "c")
    for number, name in enumerate(["Ann", "Bob"]):
        correct(Path(f"c/a{suffix}"), f"channel {number}", name)
    assert {type(row) for row in read("c")} == {LeftOut}


def test_voices_on_one_microphone_get_their_own_tiers(transcribe):
    soundfile.write("c/a.wav", talk("ab abba", 3, "dede e", 3, "abba", 3, "e de"), RATE)
    out = transcribe("--speakers=2", "--output_format=jsonl", "c/a.wav")[1]
    assert texts_by_speaker(out) == {"speaker 1": "ab abba abba", "speaker 2": "dede e e de"}
    transcribe("--speakers=2", "--output_format=eaf", "c")
    os.rename("c/a.eaf", "c/a.checked.eaf")
    assert [row.speaker for row in kept("c")] == ["c/a speaker 1"] * 2 + ["c/a speaker 2"] * 2


@pytest.mark.parametrize("name", ["a.eaf", "a.checked.eaf"])
def test_a_corrected_draft_beats_the_same_draft_saved_as_text(transcribe, name):
    interview((1, 1), crosstalk=1)
    Path("c/a.txt").write_text(transcribe("c/a.wav")[1])
    transcribe("--output_format=eaf", "c")
    correct(Path("c/a.eaf"), "cede abba", "cede dad")
    os.rename("c/a.eaf", f"c/{name}")
    assert [row.text for row in kept("c")] == [*TURNS[:3], "cede dad"]
    assert [row.text for row in kept("c", transcript_suffix=".txt")] == [" ".join(TURNS)]
