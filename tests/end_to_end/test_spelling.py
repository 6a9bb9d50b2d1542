"""A language whose letters are not one character each, from its corpus to its transcripts."""

import re

import pytest

from deepspeech_tf import DecoderConfig, Recognizer, TrainConfig, UserError, export, train
from deepspeech_tf.artifacts.checkpoints import read_best
from deepspeech_tf.decoding.lm.build_lm import BuildLmConfig, build_lm
from tests.support import runs, tones

LETTERS = {"a": "a", "b": "ng", "c": "n", "d": "gb", "e": "ẹ\u0301", " ": " "}


def spelt(tone_names):
    return "".join(map(LETTERS.get, tone_names))


def test_such_a_model_trains_exports_and_decodes(tmp_path, tone_corpus, tone_checkpoint):
    rows = [line.split(",") for line in tone_corpus.read_text().splitlines()[1:]]
    corpus, alphabet = tmp_path / "train.csv", tmp_path / "alphabet.txt"
    lines = [f"{tone_corpus.parent / clip},[cough] {spelt(text)}" for clip, text in rows]
    lines[::2] = [re.sub("ng(?=[^/]*$)", "Ŋ", line) for line in lines[::2]]
    (variants := tmp_path / "variants.txt").write_text("ŋ → ng", "utf-8")
    corpus.write_text("\n".join(["file,text", *lines]), "utf-8")
    alphabet.write_text("\n".join(LETTERS.values()), "utf-8")
    settings = {"alphabet_config_path": alphabet, "init_from": tone_checkpoint, "max_steps": 80}
    settings |= tones.NO_AUGMENTATION | {"replacements_path": variants}
    train(runs.config(corpus, tmp_path / "run", **settings))
    variants.write_text("ŋ → n", "utf-8")
    with pytest.raises(UserError, match="other replacements"):
        train(runs.config(corpus, tmp_path / "run", **settings))
    variants.unlink()
    assert train(TrainConfig(checkpoint_dir=tmp_path / "run")).step == settings["max_steps"]

    spec = read_best(tmp_path / "run").spec
    assert spec.alphabet.symbols == tuple(LETTERS.values())
    build_lm(BuildLmConfig(files=corpus, lm_path=tmp_path / "lm.arpa"), spec.text, spec.alphabet)
    version = export(tmp_path / "run", tmp_path / "export")

    recognizer = Recognizer(version, DecoderConfig(lm_path=tmp_path / "lm.arpa", hot_words="Ŋa:1"))
    transcript = recognizer.transcribe(tones.synthesize("bed cab"))
    assert transcript.text == spelt("bed cab")
    first, second = transcript.words
    assert first.start < first.end <= 0.1 + 4 * tones.SYMBOL_SECONDS < second.end
