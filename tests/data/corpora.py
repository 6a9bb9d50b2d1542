"""Writes small corpora in every layout, using none of the code that reads them."""

import csv
import gzip
import html
import json
from pathlib import Path

import numpy as np
import pympi
import soundfile

from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance

RATE = 16000
HEADER = "wav_filename,transcript\n"


def noise(seconds=1.0, seed=0, rate=RATE):
    """Samples that 16 bits hold exactly."""
    values = np.random.default_rng(seed).integers(-8000, 8000, round(seconds * rate))
    return (values / 32768).astype(np.float32)


def write_clip(path, samples=None, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, noise(0.5) if samples is None else samples, rate, **options)
    return path


def write(path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def write_lines(path, lines):
    return write(path, "".join(f"{line}\n" for line in lines))


def read(path, **settings):
    return list(read_corpus([path], ReadingConfig(**settings)))


def outline(path, **settings):
    """Each row as (audio's name, text), or as (kind of fault, line)."""
    return [
        (Path(row.audio).name, row.text) if isinstance(row, Utterance) else (row.kind, row.line)
        for row in read(path, **settings)
    ]


def _clips(folder, rows, suffix=".wav", prefix="u"):
    return [
        (write_clip(folder / f"{prefix}{index:03}{suffix}", samples), text)
        for index, (samples, text) in enumerate(rows)
    ]


def _segments(path, rows):
    write_clip(path, np.concatenate([samples for samples, _ in rows]))
    ends = np.cumsum([len(samples) for samples, _ in rows]).tolist()
    return [(a / RATE, b / RATE, row[1]) for a, b, row in zip([0, *ends], ends, rows, strict=False)]


def _write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def mozilla(folder, rows):
    cells = [(f"audio/{clip.name}", 1, text) for clip, text in _clips(folder / "audio", rows)]
    return _write_csv(folder / "m.csv", [("wav_filename", "wav_filesize", "transcript"), *cells])


def common_voice(folder, rows):
    # Lossless content under the usual name, so that samples can be compared.
    lines = ["client_id\tpath\tsentence_id\tsentence\tup_votes"]
    for index, (clip, text) in enumerate(_clips(folder / "clips", rows)):
        clip = clip.rename(clip.with_suffix(".mp3"))
        lines.append(f"someone\t{clip.stem if index % 2 else clip.name}\t7\t{text}\t2")
    return write_lines(folder / "train.tsv", lines)


def nemo(folder, rows):
    entries = [
        {"audio_filepath": "long.flac", "offset": start, "duration": end - start, "text": text}
        for start, end, text in _segments(folder / "long.flac", rows)
    ]
    return write_lines(folder / "m.json", map(json.dumps, entries))


def plain_folder(folder, rows):
    for clip, text in _clips(folder / "day1", rows):
        write(clip.with_suffix(".txt"), text + "\n")
    return folder


def deepspeech_pytorch(folder, rows):
    plain_folder(folder, rows)
    samples = [
        {"wav_path": f"u{index:03}.wav", "transcript_path": f"u{index:03}.txt"}
        for index in range(len(rows))
    ]
    manifest = {"root_path": str(folder / "day1"), "samples": samples}
    return write(folder / "m.json", json.dumps(manifest))


def kaldi(folder, rows):
    clips = _clips(folder / "audio", rows)
    write_lines(folder / "data/all/wav.scp", (f"{c.stem} audio/{c.name}" for c, _ in clips[::-1]))
    return write_lines(folder / "data/all/text", (f"{c.stem} {text}" for c, text in clips)).parent


def kaldi_segments(folder, rows):
    spans = list(enumerate(_segments(folder / "long.wav", rows)))
    write(folder / "wav.scp", f"meeting {folder / 'long.wav'}\n")
    write_lines(
        folder / "segments", (f"u{i} meeting {start} {end}" for i, (start, end, _) in spans)
    )
    write_lines(folder / "text", (f"u{index}\t{text}" for index, (_, _, text) in spans))
    write_lines(folder / "utt2spk", (f"u{index} someone" for index, _ in spans))
    return folder


def librispeech(folder, rows):
    clips = _clips(folder / "19/198", rows, ".flac", "19-198-")
    write_lines(folder / "19/198/19-198.trans.txt", (f"{c.stem} {text}" for c, text in clips))
    return folder


def ljspeech(folder, rows):
    lines = [f"{clip.stem}|1 {text}|{text}" for clip, text in _clips(folder / "wavs", rows)]
    return write_lines(folder / "metadata.csv", lines)


def audiofolder_csv(folder, rows):
    cells = [(text, clip.name) for clip, text in _clips(folder, rows)]
    return _write_csv(folder / "metadata.csv", [("sentence", "file_name"), *cells]).parent


def audiofolder_jsonl(folder, rows):
    entries = [
        {"file_name": clip.name, "transcription": text} for clip, text in _clips(folder, rows)
    ]
    lines = [json.dumps(entry, ensure_ascii=False) for entry in entries]
    return write_lines(folder / "metadata.jsonl", lines).parent


def tensorflow_asr(folder, rows):
    lines = [f"{clip}\t0.01\t{text}" for clip, text in _clips(folder, rows)]
    return write_lines(folder / "transcripts.tsv", ["PATH\tDURATION\tTRANSCRIPT", *lines])


def sphinx(folder, rows):
    clips = _clips(folder / "wav/someone", rows)
    write_lines(folder / "etc/x.transcription", (f"<s> {t} </s> ({c.stem})" for c, t in clips))
    return write_lines(folder / "etc/x.fileids", (f"someone/{clip.stem}" for clip, _ in clips))


def _whole_milliseconds(path, rows):
    """Segments that start on a whole millisecond, as subtitles and ELAN need."""
    assert not any(len(samples) % 16 for samples, _ in rows)
    return [(round(a * 1000), round(b * 1000), text) for a, b, text in _segments(path, rows)]


def clock(milliseconds, mark="."):
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}{mark}{rest % 1000:03}"


def elan(folder, rows):
    document = pympi.Elan.Eaf()
    document.add_linked_file("file:///D:/gone/long.wav", "../gone/long.wav")
    for start, end, text in _whole_milliseconds(folder / "long.wav", rows):
        document.add_annotation("default", start, end, text)
    document.to_file(str(folder / "talk.eaf"))
    return folder / "talk.eaf"


def textgrid(folder, rows, mode="normal"):
    grid = pympi.Praat.TextGrid(xmax=10)
    tier = grid.add_tier("ann")
    for segment in _segments(folder / "long.wav", rows):
        tier.add_interval(*segment)
    grid.to_file(str(folder / "long.TextGrid"), mode=mode)
    return folder


def short_textgrid(folder, rows):
    return textgrid(folder, rows, "short")


def srt(folder, rows):
    cues = enumerate(_whole_milliseconds(folder / "long.flac", rows), 1)
    lines = (f"{n}\n{clock(a, ',')} --> {clock(b, ',')}\n<i>{t}</i>\n" for n, (a, b, t) in cues)
    return write_lines(folder / "long.en.srt", lines)


def webvtt(folder, rows):
    cues = [
        f"NOTE about it\n\ncue\n{clock(a)} --> {clock(b)} line:0\n<v Ann>{html.escape(text)}\n"
        for a, b, text in _whole_milliseconds(folder / "long.wav", rows)
    ]
    return write_lines(folder / "long.vtt", ["WEBVTT\n", *cues]).parent


def stm(folder, rows):
    lines = (
        f"long 1 ann {a} {b} <o,f0> {t}" for a, b, t in _segments(folder / "sph/long.wav", rows)
    )
    return write_lines(folder / "stm/all.stm", [";; a comment", *lines])


def audacity(folder, rows):
    lines = (
        f"{a:f}\t{b:f}\t{t}\n\\\t0.0\t800.0" for a, b, t in _segments(folder / "long.wav", rows)
    )
    return write_lines(folder / "long.txt", lines)


def timit(folder, rows):
    for clip, text in _clips(folder, rows):
        write(clip.with_suffix(".TXT"), f"0 46797 {text}\n")
    return folder


def clock_times(folder, rows):
    spans = _whole_milliseconds(folder / "long.wav", rows)
    cells = [("long.wav", clock(start), clock(end), text) for start, end, text in spans]
    return _write_csv(folder / "m.csv", [("File", "Start Time", "End Time", "Text"), *cells])


def headerless(folder, rows):
    lines = [f"{clip.name}\t{text}" for clip, text in _clips(folder / "wav", rows)]
    return write_lines(folder / "list.tsv", lines)


def speechbrain(folder, rows):
    entries = {
        f"u{start}": {
            "wav": {
                "file": "{data_root}/long.wav",
                "start": round(start * RATE),
                "stop": round(end * RATE),
            },
            "words": text,
        }
        for start, end, text in _segments(folder / "long.wav", rows)
    }
    return write(folder / "save/m.json", json.dumps(entries, indent=2))


def lhotse_cut(supervisions, channels=(0,), **cut):
    source = {"type": "file", "channels": list(channels), "source": "long.wav"}
    recording = {"id": "r", "sources": [source], **cut.pop("recording", {})}
    spoken = [{"id": f"s{i}", "recording_id": "r", **one} for i, one in enumerate(supervisions)]
    return {
        "id": "c",
        "start": 0,
        "duration": 9,
        "supervisions": spoken,
        "recording": recording,
    } | cut


def lhotse(folder, rows):
    cuts = [
        lhotse_cut([{"start": start / 2, "duration": end - start, "text": text}], start=start / 2)
        for start, end, text in _segments(folder / "long.wav", rows)
    ]
    return write_lines(folder / "manifests/cuts.jsonl", map(json.dumps, cuts))


def gzipped(path):
    return write(path.with_name(path.name + ".gz"), gzip.compress(path.read_bytes()))


LAYOUTS = (
    mozilla,
    common_voice,
    nemo,
    plain_folder,
    deepspeech_pytorch,
    kaldi,
    kaldi_segments,
    librispeech,
    ljspeech,
    audiofolder_csv,
    audiofolder_jsonl,
    tensorflow_asr,
    sphinx,
    elan,
    textgrid,
    short_textgrid,
    srt,
    webvtt,
    stm,
    audacity,
    timit,
    clock_times,
    headerless,
    speechbrain,
    lhotse,
)
