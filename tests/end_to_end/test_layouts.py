"""How a corpus is stored is not part of the experiment."""

import numpy as np
import pympi
import pytest

from deepspeech_tf import train
from deepspeech_tf.data.audio import load_row
from tests.data.audio.encoding import encoded
from tests.data.corpora import RATE, read, write, write_lines
from tests.support import runs
from tests.support.shards import SHARD_WRITERS

PER_FILE = 25


def write_elan(folder, clips, texts):
    for first in range(0, len(clips), PER_FILE):
        recording, eaf, parts = folder / f"{first:04}.wav", pympi.Elan.Eaf(), []
        eaf.add_linked_file(str(recording))
        for clip, text in zip(clips[first : first + PER_FILE], texts[first:], strict=False):
            start = sum(map(len, parts)) // 16
            eaf.add_annotation("default", start, start + len(clip) // 16, text)
            parts += [clip, np.zeros(4800, np.float32)]
        write(recording, encoded(np.concatenate(parts)))
        eaf.to_file(str(recording.with_suffix(".eaf")))


@pytest.mark.slow
@pytest.mark.parametrize(("source", "steps"), [("tone_corpus", 10), ("amharic", 120)])
def test_elan_tar_and_parquet_train_to_the_losses_of_plain_files(request, tmp_path, source, steps):
    source = request.getfixturevalue(source)
    rows = read(source / "train.csv" if source.is_dir() else source)
    # ELAN counts in milliseconds.
    clips = [clip[: len(clip) // 16 * 16] for clip in (load_row(row, RATE) for row in rows)]
    texts, files = [row.text for row in rows], list(map(encoded, clips))
    lines = [f"{write(tmp_path / f'files/{n}.wav', files[n])},{t}" for n, t in enumerate(texts)]
    write_lines(tmp_path / "files/train.csv", ["file,text", *lines])
    write_elan(tmp_path / "elan", clips, texts)
    for layout in ("webdataset", "parquet"):
        packed = [(file, text, "") for file, text in zip(files, texts, strict=True)]
        SHARD_WRITERS[layout](tmp_path / layout, packed, PER_FILE)

    def losses(layout, **settings):
        run = tmp_path / f"{layout}-run"
        train(runs.config(tmp_path / layout, run, decay_steps=steps, **settings))
        return runs.series(run)

    expected = losses("files", max_steps=steps)
    assert len(expected) == steps
    assert losses("elan", max_steps=steps) == expected
    assert losses("parquet", max_steps=steps) == expected
    assert losses("webdataset", max_steps=steps - 4) == expected[:-4]
    resumed = losses("webdataset", max_steps=steps, cpu_replicas=2)
    np.testing.assert_allclose(resumed, expected, rtol=1e-4)
