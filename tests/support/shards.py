"""Writers of sharded corpora. A row is its encoded audio, its text and its speaker."""

import gzip
import io
import json
import tarfile

import pytest


def tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo()
            raw = content.encode() if isinstance(content, str) else content
            member.name, member.size = name, 0 if content is member else len(raw)
            archive.addfile(member, None if content is member else io.BytesIO(raw))
    return file.getvalue()


def parquet(rows, schema=None):
    pyarrow, writer = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = pyarrow.Table.from_pylist(rows, schema)
    writer.write_table(table, file := io.BytesIO(), row_group_size=100)
    return file.getvalue()


def _webdataset(rows):
    members = {}
    for number, (audio, text, speaker) in rows:
        fields = json.dumps({"speaker": speaker})
        members |= {f"{number}.wav": audio, f"{number}.txt": text, f"{number}.json": fields}
    return tar(members)


def _hugging_face(rows):
    return parquet(
        [
            {"audio": {"bytes": audio, "path": f"{n}.wav"}, "sentence": text, "speaker_id": speaker}
            for n, (audio, text, speaker) in rows
        ]
    )


def _writer(name, pack):
    def write(folder, rows, per_shard):
        folder.mkdir(parents=True, exist_ok=True)
        numbered = list(enumerate(rows))
        for shard, start in enumerate(range(0, len(rows), per_shard)):
            (folder / name.format(shard)).write_bytes(pack(numbered[start : start + per_shard]))

    return write


def _write_nemo(folder, rows, per_shard):
    pack = _writer("audio_{}.tar", lambda rows: tar({f"_d_{n}.wav": row[0] for n, row in rows}))
    pack(folder, rows, per_shard)
    entries = (
        {"audio_filepath": f"_d_{n}.wav", "text": text, "speaker": who, "shard_id": n // per_shard}
        for n, (_, text, who) in enumerate(rows)
    )
    (folder / "tarred_audio_manifest.json").write_text("\n".join(map(json.dumps, entries)))


SHARD_WRITERS = {
    "webdataset": _writer("shard-{}.tar", _webdataset),
    "tgz": _writer("{:03}.tar.gz", lambda rows: gzip.compress(_webdataset(rows))),
    "nemo": _write_nemo,
    "parquet": _writer("train-{:05}-of-00099.parquet", _hugging_face),
}
