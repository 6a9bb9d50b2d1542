import pytest

from deepspeech_tf import train
from tests.support import runs, tones


@pytest.mark.slow
def test_each_head_reports_for_itself_and_a_missing_word_costs_only_its_head(tmp_path, caplog):
    corpus = tones.write_corpus(tmp_path, ["ab", "bad ab", "cab", "ace"])
    (tmp_path / "words.dic").write_text("AB  A B\nBAD  B A D\nCAB  C A B\n")
    heads = {"extra_heads": ("phonemes@1", "characters@1"), "extra_head_weights": (0.5, 0.25)}
    settings = {"lexicon_path": tmp_path / "words.dic", "rnn_layers": 2, "dev_files": corpus}
    config = runs.config(
        corpus,
        tmp_path / "run",
        max_steps=80,
        eval_steps=80,
        **heads,
        **settings,
        **tones.NO_AUGMENTATION,
    )
    train(config)
    assert "such as ace: the phoneme heads leave out 1 of 4 rows" in caplog.text
    first, *_, dev = runs.records(tmp_path / "run")
    terms = (
        first["ctc_loss"]
        + 0.5 * first["phonemes_1_loss"] * 3 / 4
        + 0.25 * first["characters_1_loss"]
    )
    assert first["utterances"] == 4 and first["loss"] == pytest.approx(terms, rel=1e-5)
    assert dev["dev_wer"] == dev["dev_phonemes_1_per"] == dev["dev_characters_1_cer"] == 0
    assert 0 < dev["dev_phonemes_1_loss"] < first["phonemes_1_loss"] / 10
