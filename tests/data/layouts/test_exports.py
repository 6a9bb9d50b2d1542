"""What other programs export, and corpora as they are published."""

import csv
import datetime
import io
import json
import random
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from praatio import textgrid

from deepspeech_tf.data.audio import load_row
from deepspeech_tf.data.layouts.folders import SeveralCorpora
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from tests.data.corpora import RATE, noise, outline, read, write, write_clip, write_lines


def spans(path, **settings):
    return [
        (row.offset, row.duration and round(row.duration, 3), row.text)
        if isinstance(row, Utterance)
        else (row.kind, row.line)
        for row in read(path, **settings)
    ]


def grid(folder, *labels):
    entries = [(n, n + 1, label) for n, label in enumerate(labels) if label]
    document = textgrid.Textgrid()
    document.addTier(textgrid.IntervalTier("words", entries, 0, len(labels)))
    document.save(str(folder / "a.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    return [row.text for row in read(folder / "a.TextGrid")]


def test_an_aligners_pauses_are_gaps_and_turkish_sil_is_a_word(tmp_path):
    assert grid(tmp_path, "sil", "yes", "sp", "go", "SIL") == ["yes", "go"]
    assert grid(tmp_path, "sil", "yes", "sil") == ["yes"]
    assert grid(tmp_path, "", "sil", "yes", "<SIL>") == ["yes"]
    assert grid(tmp_path, "", "sil", "o", "pau", "sil") == ["o", "pau"]
    assert grid(tmp_path, "", "bunu", "sil", "") == ["bunu", "sil"]
    assert grid(tmp_path, "", "sil", "", "bunu sil") == ["sil", "bunu sil"]


def test_praats_trigraphs_are_the_letters_that_it_shows(tmp_path):
    typed = r"j\efs", r"\ng\ct \sh\sw", r"t\^ha\~^\:f \e'", r"50\% \bs \qq"
    assert grid(tmp_path, *typed) == ["jɛs", "ŋɔ ʃə", "tʰa\u0303ː é", "50%\\ \\qq"]


def clock(seconds):
    return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}"


TIME_FORMS = [clock, "{:.3f}".format, lambda seconds: str(round(1000 * seconds))]


@pytest.mark.parametrize("seed", range(60))
def test_elans_text_is_read_whatever_columns_were_chosen(tmp_path, seed):
    rng = random.Random(seed)
    forms = [form for form in TIME_FORMS if rng.random() < 0.5] or [rng.choice(TIME_FORMS)]
    names = rng.choice([["tx"], ["tx", "Ann"], ["tx", ""], ["tx", "01"], []])
    has_length = rng.random() < 0.5 or not names
    rows = [(rng.choice([0, 0.5]), 1.5, "yes"), (61, 62, "12"), (70.25, 75, "go on")]
    lines = ['"#file:///C:/a.wav -- offset: 0"', ""] * rng.randint(0, 1)
    for start, end, text in rows:
        times = [
            form(time) for time in (start, end, end - start)[: 2 + has_length] for form in forms
        ]
        lines.append("\t".join([*names, *times, text]))
    write(tmp_path / "a.wav", b"")
    for path in (write_lines(tmp_path / "a.txt", lines), tmp_path):
        assert spans(path) == [(start, end - start, text) for start, end, text in rows]
    assert {row.speaker for row in read(tmp_path)} == {"".join(names[1:])}


def test_elans_text_with_several_tiers_needs_one_named(tmp_path, caplog):
    by_line = ["tx\t\t0.5\t1.5\tyes", "gloss\t\t0.5\t1.5\tAFF", "tx\t\t2.0\t3.0\t"]
    headings = "Begin Time - ss.msec\tEnd Time - ss.msec\tDuration - ss.msec\ttx\tgloss"
    write(tmp_path / "a.wav", b"")
    for lines in (by_line, [headings, "0.5\t1.5\t1.0\tyes\tAFF", "2.0\t3.0\t1.0\t\t"]):
        write_lines(tmp_path / "a.txt", lines)
        with pytest.raises(UserError, match=r"(?s)several tiers.*gloss: 'AFF'"):
            read(tmp_path)
        assert spans(tmp_path, tier="tx") == [(0.5, 1, "yes")] and not caplog.text


@pytest.mark.parametrize(
    "lines",
    [
        ["tx\t0.5\tyes", "tx\t2.0\tgo"],
        ["tx\t\t0.5\t2.0\tyes", "tx\t\t3.0\t4.0\tgo", "tx\t\t7.0\t2.2\ton"],
        ["Begin Time - ss.msec\tDuration - ss.msec\ttx", "4.0\t5.0\tgo"],
    ],
)
def test_elans_text_with_no_end_time_gives_no_row(tmp_path, lines):
    write(tmp_path / "a.wav", b"")
    assert {row.kind for row in read(write_lines(tmp_path / "a.txt", lines).parent)} == {"bad_span"}


def test_one_mistyped_end_in_elans_text_costs_only_its_row(tmp_path):
    write(tmp_path / "a.wav", b"")
    lines = ["tx\t\t1.5\t2.5\tyes", "tx\t\t3.0\t4.0\tgo", "tx\t\t7.0\t2.2\ton"]
    found = spans(write_lines(tmp_path / "a.txt", lines))
    assert found == [(1.5, 1, "yes"), (3, 1, "go"), ("bad_span", 3)]
    lines = ["tx\t\t0.0\t2.0\tyes", "tx\t\t3.0\t4.0\tgo", "note\t\t0.2\t0.2\t"]
    assert spans(write_lines(tmp_path / "a.txt", lines)) == [(0, 2, "yes"), (3, 1, "go")]


def test_elans_text_of_many_files_names_each_recording(tmp_path):
    lines = [
        f"tx\t\t0.5\t1.5\tso {name}\t{name}.eaf\tC:\\work\\{name}.eaf" for name in ("one", "two")
    ]
    for name in ("one", "two"):
        write(tmp_path / f"{name}.wav", b"")
    found = outline(write_lines(tmp_path / "all.txt", [*lines, "cut sh"]))
    assert found == [("one.wav", "so one"), ("two.wav", "so two"), ("bad_span", 3)]


def eaf_with_links(folder):
    links = '<MEDIA_DESCRIPTOR MEDIA_URL="file:///gone/old.wav"/>'
    links += '<MEDIA_DESCRIPTOR RELATIVE_MEDIA_URL="./other.wav" TIME_ORIGIN="9000"/>'
    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{n}000"/>' for n in (1, 2))
    row = '<ALIGNABLE_ANNOTATION ANNOTATION_ID="a" TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">'
    row += "<ANNOTATION_VALUE>yes</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION>"
    body = f'<HEADER>{links}</HEADER><TIME_ORDER>{slots}</TIME_ORDER><TIER TIER_ID="tx">'
    body += f"<ANNOTATION>{row}</ANNOTATION></TIER>"
    return write(folder / "story.eaf", f"<ANNOTATION_DOCUMENT>{body}</ANNOTATION_DOCUMENT>")


def test_after_a_stale_first_link_the_files_own_name_wins_over_the_second(tmp_path):
    path = eaf_with_links(tmp_path)
    write(tmp_path / "other.wav", b"")
    assert [(Path(row.audio).name, row.offset) for row in read(path)] == [("other.wav", 10)]
    write(tmp_path / "story.wav", b"")
    assert [(Path(row.audio).name, row.offset) for row in read(path)] == [("story.wav", 1)]
    write(tmp_path / "other.txt", "another story")
    assert sorted(outline(tmp_path)) == [("other.wav", "another story"), ("story.wav", "yes")]


CHAT = """@UTF8
@Begin
@Media:\ttape 1, audio
*CHI:\t<I want> [/] I want &-um the dog [: doggy] &=laughs (.) \x15500_1500\x15
\tice+cream ↑no:: &*MOT:yeah +... \x151600_2000\x15
%mor:\tpro|I
\tv|want
*MOT:\t0 . [+ x]
*MOT:\t(be)cause yyy ! \x152500_3000\x15
*MOT:\tnot linked .
@End
"""


def test_chat_gives_the_spoken_words_of_each_linked_line(tmp_path):
    write(tmp_path / "tape 1.wav", b"")
    first, second, third = read(write(tmp_path / "a.cha", CHAT).parent)
    words = [word for word in first.text.split() if word.strip(".")]
    assert " ".join(words) == "I want I want um the dog ice cream no::"
    assert (Path(first.audio).name, first.offset, first.duration) == ("tape 1.wav", 0.5, 1.5)
    assert (first.speaker, second.speaker, second.text) == ("CHI", "MOT", "cause xxx !")
    assert (third.kind, third.line) == ("bad_span", 10)
    with pytest.raises(UserError, match="not in CHAT"):
        read(write(tmp_path / "b.cha", "hello"))


def test_a_chat_file_yields_to_its_twin_of_another_kind(tmp_path):
    write(tmp_path / "story.wav", b"")
    write(eaf_with_links(tmp_path).with_suffix(".cha"), CHAT)
    assert outline(tmp_path) == [("story.wav", "yes")]


REGIONS = [(0.5, 1.5, "yes, sir"), (120, 300, "[noise] go")]


def label_studio(folder, form, tasks):
    """Each task is a URL and its regions. Those with no times are of the whole recording."""

    def where(start, end):
        return {} if start is None else {"start": start, "end": end, "channel": 0}

    entries = []
    for number, (url, regions) in enumerate(tasks, 1):
        if form == "json":
            box = {"from_name": "anything", "to_name": "audio", "type": "textarea"}
            results = [box | {"value": where(a, b) | {"text": [text]}} for a, b, text in regions]
            results += [{"type": "labels", "value": where(a, b)} for a, b, _ in regions if a]
            skipped = {"was_cancelled": True, "result": [box | {"value": {"text": ["no"]}}]}
            annotations = [{"result": results}, skipped]
            entries.append({"id": number, "annotations": annotations, "data": {"audio": url}})
            continue
        texts = [text for *_, text in regions]
        entry = {"audio": url, "id": number, "annotator": 1, "annotation_id": number}
        entry["labels"] = [where(a, b) | {"labels": ["Speech"]} for a, b, _ in regions if a] or ""
        entries.append(entry | {"transcription": texts if texts[1:] else "".join(texts)})
    if form != "csv":
        return write(folder / "project.json", json.dumps(entries, indent=2))
    writer = csv.DictWriter(text := io.StringIO(), entries[0])
    writer.writeheader()
    for entry in entries:
        writer.writerow({k: json.dumps(v) if isinstance(v, list) else v for k, v in entry.items()})
    return write(folder / "project.csv", text.getvalue())


@pytest.mark.parametrize("form", ["json", "json-min", "csv"])
def test_label_studios_exports_give_the_same_rows(tmp_path, form):
    tasks = [
        ("/data/upload/4/0a1b2c3d-one.wav", REGIONS),
        ("/data/upload/4/4e5f6a7b-my_story.wav", REGIONS[:1]),
        ("/data/local-files/?d=tapes/%C3%A9t%C3%A9.wav", [(None, None, "all of it")]),
        ("/data/upload/4/99999999-my_story.wav", REGIONS[:1]),
        ("/data/upload/4/0a1b2c3d-one.wav", []),
    ]
    names = ["0a1b2c3d-one.wav", "audio/my story.wav", "tapes/été.wav"]
    paths = [str(write_clip(tmp_path / name, noise(9))) for name in names]
    for path in (label_studio(tmp_path, form, tasks), tmp_path):
        *rows, namesake, untyped = read(path)
        assert [(row.audio, row.offset, row.duration, row.text) for row in rows] == [
            (paths[0], 0.5, 1, "yes, sir"),
            (paths[0], 120, 180, "[noise] go"),
            (paths[1], 0.5, 1, "yes, sir"),
            (paths[2], None, None, "all of it"),
        ]
        assert not Path(namesake.audio).exists() and untyped.kind == "missing_text"


def test_a_task_keeps_its_own_times_and_only_its_last_annotation(tmp_path):
    rows = ["audio,text,start,end,id,annotator,annotation_id"]
    rows += ["a.wav,yse,1,3,1,1,1", "a.wav,yes,1,3,1,2,2", "a.wav,go,4,6,2,1,3"]
    assert spans(write_lines(tmp_path / "m.csv", rows)) == [(1, 2, "yes"), (4, 2, "go")]
    nemo = {"audio_filepath": "a.wav", "offset": 1, "duration": 2, "text": "yes"}
    path = write(tmp_path / "m.json", json.dumps(nemo | {"annotator": 1, "annotation_id": 1}))
    assert spans(path) == [(1, 2, "yes")]


def short_export(folder, suffix, *tasks):
    tasks = [task | {"annotator": 1, "annotation_id": n} for n, task in enumerate(tasks, 1)]
    if suffix == "json":
        return write(folder / "p.json", json.dumps(tasks))
    writer = csv.DictWriter(text := io.StringIO(), sorted({key for task in tasks for key in task}))
    writer.writeheader()
    for task in tasks:
        cells = {k: f" {json.dumps(v)} " if isinstance(v, list) else v for k, v in task.items()}
        writer.writerow(cells)
    return write(folder / "p.csv", text.getvalue())


@pytest.mark.parametrize("suffix", ["json", "csv"])
@pytest.mark.parametrize("box", ["transcription", "mended"])
@pytest.mark.parametrize("audio", ["audio", "audio_filepath"])
def test_an_imported_draft_never_wins_over_what_was_typed(tmp_path, audio, box, suffix):
    untouched = {audio: "a.wav", "text": "we kame hom", "id": 1}
    mended = {audio: "b.wav", "text": "thay wend of", "id": 2, box: "They went off."}
    path = short_export(tmp_path, suffix, untouched, mended)
    with pytest.raises(UserError, match=f"(?s)--text_column=NAME.*{box}: 'They went off.'"):
        read(path)
    first, second = read(path, text_column=box)
    assert (first.kind, second.text) == ("missing_text", "They went off.")


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_choices_and_translations_are_no_transcripts_and_a_region_has_its_speaker(tmp_path, suffix):
    task = {"audio": "a.wav", "transcription": ["aku nemu", "nuan datai"], "id": 1}
    task |= {"labels": [{"start": 0, "end": 1}, {"start": 2, "end": 3}], "speaker": ["Ann", "Bo"]}
    task |= {"quality": "Good", "rating": [{"rating": 5}], "english": ["I know", "you came"]}
    rows = read(short_export(tmp_path, suffix, task, task | {"id": 2, "speaker": ["Ann"]}))
    assert [row.text for row in rows] == ["aku nemu", "nuan datai"] * 2
    assert [row.speaker for row in rows] == ["Ann", "Bo", "", ""]


def test_regions_that_cannot_be_paired_with_texts_are_rejected(tmp_path):
    path = label_studio(tmp_path, "json-min", [("a.wav", REGIONS)])
    write(path, json.dumps([json.loads(path.read_text())[0] | {"transcription": "yes"}]))
    [row] = read(path)
    assert "cannot be paired" in row.reason and "as JSON" in row.cure


def test_a_second_text_box_is_never_taken_for_the_transcript(tmp_path):
    results = [{"type": "textarea", "from_name": n, "value": {"text": [n]}} for n in ("en", "iba")]
    task = {"annotations": [{"result": results}], "data": {"url": "a.wav"}}
    path = write(tmp_path / "p.json", json.dumps([task, task | {"annotations": 7}]))
    with pytest.raises(UserError, match="among en, iba"):
        read(path)
    assert outline(path, text_column="iba") == [("a.wav", "iba"), ("malformed_row", 1)]


def test_fleurs_and_common_voices_spontaneous_speech_need_no_flag(tmp_path):
    for name in ("train", "test"):
        write_clip(tmp_path / f"fleurs/audio/{name}/5.wav")
        row = f'1\t5.wav\t"Yes," {name}.\tyes {name}\ty e s | {name[0]} |\t8000\tFEMALE'
        [found] = read(write_lines(tmp_path / f"fleurs/{name}.tsv", [row]))
        assert (found.audio, found.text) == (
            str(tmp_path / f"fleurs/audio/{name}/5.wav"),
            f"yes {name}",
        )
    with pytest.raises(SeveralCorpora, match=r"(?s)test\.tsv.*train\.tsv"):
        read(tmp_path / "fleurs")

    clip = write_clip(tmp_path / "cv/audios/s-1.mp3")
    rows = [
        "client_id\taudio_file\tduration_ms\tprompt\ttranscription",
        "c\ts-1.mp3\t500\tWhy?\tSo.",
    ]
    write_lines(tmp_path / "cv/ss-corpus-en.tsv", rows)
    assert [(row.audio, row.text) for row in read(tmp_path / "cv")] == [(str(clip), "So.")]


def save_to_disk(folder, *shards):
    names = [f"data-{number:05}-of-{len(shards):05}.arrow" for number in range(len(shards))]
    for name, rows in [*zip(names, shards, strict=True), ("cache-0123.arrow", shards[0])]:
        table = pa.Table.from_pylist(rows)
        with pa.ipc.new_stream(content := io.BytesIO(), table.schema) as stream:
            stream.write_table(table, max_chunksize=2)
        write(folder / name, content.getvalue())
    write(folder / "state.json", json.dumps({"_data_files": [{"filename": n} for n in names]}))
    write(folder / "dataset_info.json", '{"features": {"audio": {}, "sentence": {}}}')


def test_a_saved_dataset_gives_the_rows_that_its_state_lists(tmp_path):
    clips = [noise(0.1 * number) for number in range(1, 6)]
    raw = [write_clip(tmp_path / "x.wav", clip, subtype="FLOAT").read_bytes() for clip in clips]
    rows = [
        {
            "audio": {"bytes": content, "path": None},
            "sentence": f"row {n}",
            "speaker_id": n,
            "tags": [1],
        }
        for n, content in enumerate(raw)
    ]
    save_to_disk(tmp_path / "data/train", rows[:3], rows[3:])
    for path in ("data", "data/train", "data/train/state.json"):
        found = read(tmp_path / path)
        assert [(row.text, row.speaker) for row in found] == [
            (f"row {n}", str(n)) for n in range(5)
        ]
    for row, clip in zip(found, clips, strict=True):
        np.testing.assert_allclose(load_row(row, RATE), clip, atol=1e-6)
    save_to_disk(tmp_path / "data/test", [{"path": str(tmp_path / "x.wav"), "text": "by path"}])
    assert outline(tmp_path / "data/test") == [("x.wav", "by path")]
    with pytest.raises(SeveralCorpora) as several:
        read(tmp_path / "data")
    assert [Path(path).name for path in several.value.paths] == ["test", "train"]


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_arrow_file_gives_rows_or_a_message(tmp_path, seed):
    save_to_disk(tmp_path, [{"audio": {"bytes": b"RIFF"}, "text": "so on"}] * 5)
    shard, rng = next(tmp_path.glob("data-*")), random.Random(seed)
    content = bytearray(shard.read_bytes())
    for _ in range(4):
        content[rng.randrange(len(content))] = rng.randrange(256)
    shard.write_bytes(content[: rng.choice([None, len(content) // 2])])
    try:
        assert 0 < len(read(tmp_path)) <= 5
    except UserError as error:
        assert str(tmp_path) in str(error)


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet("Notes") if number else book.active
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_spreadsheet_is_read_as_it_is_shown(tmp_path, caplog):
    write_clip(tmp_path / "a.wav", noise(9))
    rows = [["My corpus"], [], ["File", "Start", "End", "Text", "Speaker"]]
    rows += [["a.wav", 0.5, 1, 'ሰላም, "so"\non', 7], ["a.wav", datetime.time(0, 0, 2), 3.5, 1984, 7]]
    rows += [[None, 4, 5, "no audio"]]
    path = workbook(tmp_path / "list.xlsx", rows, [["remember"]])
    write(tmp_path / "~$list.xlsx", b"\x05lock")
    for given in (path, tmp_path):
        assert spans(given) == [(0.5, 0.5, 'ሰላም, "so" on'), (2, 1.5, "1984"), ("malformed_row", 6)]
    assert read(path)[0].speaker == "7" and caplog.text.count("To read Notes, save each") == 1
    assert outline(workbook(tmp_path / "bare.xlsx", [["a.wav", "yes"]])) == [("a.wav", "yes")]


def test_a_spreadsheet_never_displaces_another_corpus_and_a_bad_one_is_named(tmp_path):
    write_clip(tmp_path / "a.wav")
    workbook(tmp_path / "list.xlsx", [["file", "text"], ["a.wav", "old"]])
    write(tmp_path / "a.txt", "new")
    assert outline(tmp_path) == [("a.wav", "new")]
    far = openpyxl.Workbook()
    far.active["A1"] = far.active["XFD1048576"] = "x"
    far.save(tmp_path / "far.xlsx")
    for path in (tmp_path / "far.xlsx", write(tmp_path / "text.xlsx", "file,text\n")):
        with pytest.raises(
            UserError, match=r"xlsx cannot be read as a spreadsheet.*save it as CSV"
        ):
            read(path)


SHAR_CUT = {"id": "c", "supervisions": [{"id": "s", "start": 0, "duration": 1, "text": "yes"}]}
SHAR_CUT["recording"] = {"sources": [{"type": "shar", "channels": [0], "source": ""}]}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.trs", "a.wav"], "Transcriber.*import it in ELAN"),
        (["a.flextext", "a.wav"], "FLEx.*import it in ELAN"),
        (
            ["cuts.000000.jsonl", "cuts.000001.jsonl", "recording.000000.tar"],
            "Lhotse Shar.*from_shar",
        ),
    ],
)
def test_a_format_that_is_not_read_is_named_with_the_way_out(tmp_path, names, message):
    paths = [write(tmp_path / name, json.dumps(SHAR_CUT)) for name in names]
    for path in (paths[0], tmp_path):
        with pytest.raises(UserError, match=message):
            read(path)
