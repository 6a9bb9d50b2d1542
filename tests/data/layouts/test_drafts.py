"""Which rows of what `transcribe` wrote count as a person's, and which files it may replace."""

import random
import re
import shutil
import unicodedata

import pympi
import pytest
from praatio import textgrid as praat

from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.layouts import drafts
from deepspeech_tf.data.utterance import LeftOut, Utterance
from deepspeech_tf.decoding.words import Transcript, Word
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.output.formats import SUFFIXES, formatted
from deepspeech_tf.inference.output.tiers import LinkedAudio
from deepspeech_tf.segmenting.settings import SegmentConfig
from tests.data.corpora import read, write

TEXTS = ["oné", "two", "<3&", "four"]
WORDS = [Word(text, 1 + 3 * n, 2.02 + 3 * n, 1) for n, text in enumerate(TEXTS)]
TIERED, TIMED = ["eaf", "textgrid"], ["eaf", "textgrid", "srt", "vtt"]
OWN_SRT = "1\n00:00:00,500 --> 00:00:01,500\nmine\n"


def draft(folder, form, words=WORDS, has_record=True):
    """Without a record, it is as release 0.1 wrote it."""
    audio, path = write(folder / "a.wav", b""), folder / f"a{SUFFIXES[form]}"
    transcript = Transcript(" ".join(word.word for word in words), tuple(words))
    source = LinkedAudio(str(audio), (words[-1].end if words else 0) + 0.98765, path)
    text = formatted(transcript, form, str(audio), source=source)
    if not has_record:
        return write(path, re.sub(f".*{drafts.ELAN_PROPERTY}.*\n", "", text))
    drafts.write_draft(path, text, overwrite=False)
    return path


def texts(path, **settings):
    """Each row's text, or None if it is left out."""
    rows = read(path, **settings)
    assert all(isinstance(r, Utterance) or (type(r), r.kind) == (LeftOut, "draft") for r in rows)
    return [getattr(row, "text", None) for row in rows]


def replace(path, old, new, count=1):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, count))


def in_elan(path, change=id):
    document = pympi.Elan.Eaf(str(path))
    change(document)
    path.unlink()
    document.to_file(str(path))


def in_praat(path, change=id):
    grid = praat.openTextgrid(str(path), includeEmptyIntervals=False)
    change(grid)
    grid.save(str(path), "short_textgrid", includeBlankSpaces=True)


def save_again(path):
    {".eaf": in_elan, ".TextGrid": in_praat}.get(path.suffix, id)(path)
    text = unicodedata.normalize("NFD", path.read_text()).rstrip() + "\n\n"
    write(path, text.replace("\n", "\r\n"), "utf-16")


@pytest.mark.parametrize("form", ["text", *TIMED])
@pytest.mark.parametrize("words", [WORDS, []], ids=["speech", "silence"])
def test_an_unchanged_draft_is_left_out_wherever_it_goes_until_it_is_called_checked(
    tmp_path, form, words
):
    name = draft(tmp_path / "old", form, words).name
    left_out = [None] * (len(words) if words and form != "text" else 1)
    assert texts(tmp_path / "old") == left_out
    folder = shutil.move(tmp_path / "old", tmp_path / "new")
    save_again(folder / name)
    assert texts(folder) == texts(folder, tier="tx") == left_out
    if form != "text":
        assert texts(folder / name) == left_out
    if words:
        (folder / name).rename(folder / name.replace(".", ".checked."))
        assert None not in texts(folder, tier="utterances")
        assert not drafts.may_write(folder / name, overwrite=True)


@pytest.mark.parametrize(
    ("form", "has_record"), [*((f, True) for f in TIMED), *((f, False) for f in TIERED)]
)
def test_rows_after_the_last_correction_are_left_out(tmp_path, form, has_record):
    path = draft(tmp_path, form, has_record=has_record)
    assert texts(tmp_path) == [None] * 4
    replace(path, "two", "too")
    assert texts(tmp_path, tier="utterances") == ["oné", "too", None, None]
    save_again(path)
    assert texts(path, tier="utterances")[1:] == ["too", None, None]


@pytest.mark.parametrize("form", TIERED)
def test_a_correction_on_both_tiers_counts(tmp_path, form):
    replace(draft(tmp_path, form), "two", "too", 2)
    assert texts(tmp_path, tier="utterances") == ["oné", "too", None, None]


@pytest.mark.parametrize("form", TIERED)
@pytest.mark.parametrize("seed", range(10))
def test_tiers_with_no_record_are_known_by_their_margins(tmp_path, form, seed):
    rng, words, now = random.Random(seed), [], 1.0
    for _ in range(rng.randint(1, 80)):
        start = now + rng.choices([0, 0.04, 0.3, 0.62, 2], [40, 40, 18, 3, 2])[0]
        now = start + rng.choice([0, 0.02, 0.3, 0.8])
        words.append(Word(rng.choice([*TEXTS, "你"]), start, now, 1))
    path = draft(tmp_path, form, words, has_record=False)
    assert set(texts(path)) == {None} and not drafts.may_write(path, overwrite=True)


def test_a_row_that_is_listed_last_or_deleted_is_a_correction_at_its_own_time(tmp_path):
    def retype(document):
        document.remove_annotation("utterances", 1500)
        document.add_annotation("utterances", 700, 2320, "one")

    path = draft(tmp_path, "eaf")
    in_elan(path, retype)
    assert texts(path, tier="utterances") == [None, None, None, "one"]
    in_elan(path, lambda document: document.remove_annotation("utterances", 7500))
    assert texts(path, tier="utterances") == ["two", None, "one"]
    assert texts(path, tier="words") == [None] * 4


def test_a_renamed_tier_is_still_a_draft_and_an_added_one_is_not(tmp_path):
    path = draft(tmp_path, "textgrid")
    replace(path, "utterances", "Ann")
    in_praat(path, lambda grid: grid.addTier(praat.IntervalTier("Bo", [(9, 9.5, "yes")], 0, 10)))
    assert texts(path, tier=("Ann", "Bo")) == [None] * 4 + ["yes"]


@pytest.mark.parametrize("span", [(0.3, 1.7), (0, 2), (0.1, 1.9)])
def test_a_persons_tiers_of_the_same_names_are_no_draft(tmp_path, span):
    grid = praat.Textgrid()
    grid.addTier(praat.IntervalTier("utterances", [(*span, "a b")], 0, 2))
    grid.addTier(praat.IntervalTier("words", [(0.3, 1, "a"), (1, 1.7, "b")], 0, 2))
    grid.save(str(tmp_path / "a.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    assert texts(tmp_path / "a.TextGrid", tier="utterances") == ["a b"]


def test_a_text_is_a_draft_only_under_its_own_name_and_until_it_changes(tmp_path):
    path = draft(tmp_path / "c", "text")
    assert path.read_text() == " ".join(TEXTS) + "\n"
    write(tmp_path / "c/b.wav", b"")
    shutil.copy(path, tmp_path / "c/b.txt")
    table = write(tmp_path / "list.csv", "audio,text\nc/a.wav,c/a.txt\nc/b.wav,c/b.txt\n")
    assert texts(tmp_path / "c") == texts(table) == [None, " ".join(TEXTS)]
    replace(path, "two", "Two")
    assert None not in texts(tmp_path / "c")


def test_json_lines_are_drafts_too(tmp_path):
    path = draft(tmp_path, "jsonl")
    assert texts(path) == [None]
    replace(path, "two", "too")
    assert texts(path) == ["oné too <3& four"]


@pytest.mark.parametrize(
    ("form", "name", "content", "settings"),
    [
        ("text", "a.srt", OWN_SRT, {}),
        ("text", "a.lab", "mine", {}),
        ("vtt", "a.srt", OWN_SRT, {}),
        ("eaf", "a.srt", OWN_SRT, {"tier": "utterances"}),
        ("eaf", "a.txt", "mine", {"tier": "utterances"}),
    ],
)
def test_a_draft_hides_no_transcript_of_a_persons(tmp_path, form, name, content, settings):
    draft(tmp_path, form)
    write(tmp_path / name, content)
    assert list(filter(None, texts(tmp_path, **settings))) == ["mine"]


@pytest.mark.parametrize("form", ["text", "eaf"])
def test_where_no_transcript_is_needed_a_draft_is_as_none(tmp_path, form):
    draft(tmp_path, form)
    config = SegmentConfig(export_dir="export", files=str(tmp_path), output_file="out.jsonl")
    [row] = read_corpus([tmp_path], config)
    assert (row.audio, row.text) == (str(tmp_path / "a.wav"), "")


CHANGES = [
    ("eaf", lambda p: replace(p, ">two", ">too")),
    ("eaf", lambda p: replace(p, '"700"', '"701"')),
    ("eaf", lambda p: replace(p, 'TIER_ID="words"', 'TIER_ID="words" PARTICIPANT="Ann"')),
    ("eaf", lambda p: replace(p, 'AUTHOR="deepspeech-tf"', 'AUTHOR="Ann"')),
    ("eaf", lambda p: in_elan(p, lambda d: d.add_tier("gloss", "utterances"))),
    ("eaf", lambda p: in_elan(p, lambda d: d.add_annotation("utterances", 2500, 3000, ""))),
    ("eaf", lambda p: in_elan(p, lambda d: d.add_controlled_vocabulary("tones"))),
    ("eaf", lambda p: write(p, "<half")),
    ("textgrid", lambda p: replace(p, '"two', '"too')),
    ("textgrid", lambda p: replace(p, "= 0.7\n", "= 0.701\n", 2)),
    ("textgrid", lambda p: replace(p, '"words"', '"Ann"')),
    ("textgrid", lambda p: replace(p, '"two"', '""')),
    ("textgrid", lambda p: in_praat(p, lambda g: g.addTier(praat.PointTier("tones", [], 0, 1)))),
    (
        "textgrid",
        lambda p: (
            replace(p, "xmax = 0.7\n", 'xmax = 0.2\ntext = ""\nxmin = 0.2\nxmax = 0.7\n'),
            replace(p, "size = 9", "size = 10"),
        ),
    ),
]


@pytest.mark.parametrize(("form", "change"), CHANGES)
def test_any_change_keeps_tiers_from_being_overwritten(tmp_path, form, change):
    path = draft(tmp_path, form)
    change(path)
    assert not drafts.may_write(path, overwrite=True)


@pytest.mark.parametrize("form", TIERED)
def test_tiers_that_were_only_saved_again_may_be_overwritten(tmp_path, form):
    path = draft(tmp_path, form)
    save_again(path)
    assert drafts.may_write(path, overwrite=True) and not drafts.may_write(path, overwrite=False)


def test_only_a_drafts_own_tiers_need_no_choice(tmp_path):
    path = draft(tmp_path, "textgrid").rename(tmp_path / "a.checked.TextGrid")
    assert texts(path) == TEXTS
    replace(path, '"utterances"', '"phones"')
    assert texts(path) == TEXTS
    replace(path, '"doubtful"', '"notes"')
    with pytest.raises(UserError, match="has several tiers"):
        read(path)
