import json
import random

import pytest
import sentencepiece

from deepspeech_tf import UserError
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.encoders.deep_speech_2.shape import DeepSpeech2Config
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.text.subwords import Subwords

SCRIPTS = ["abcde' ", "ሰላምውቅ ", "ẹ\u0301o\u0323n\u200c2 ", "日本語のテ", "ﬁＡ²①a ", "a▁⁇<unk> "]


def texts(letters, seed, count=60):
    draw = random.Random(seed)
    lines = ("".join(draw.choices(letters, k=draw.randint(1, 30))) for _ in range(count))
    return [" ".join(line.split()) for line in lines if line.strip()]


@pytest.mark.parametrize("letters", SCRIPTS)
@pytest.mark.parametrize("seed", range(3))
def test_any_text_of_known_letters_comes_back_from_fewer_labels(letters, seed):
    tokenizer = Subwords.learn(texts(letters, seed), 40)
    assert len(tokenizer.symbols) <= 40 and tokenizer == Subwords.learn(texts(letters, seed), 40)
    assert (tokenizer.space is None) == (" " not in letters)
    unseen = texts(letters, seed + 9)
    for text in unseen:
        assert not tokenizer.unknown(text) and tokenizer.decode(tokenizer.encode(text)) == text
    assert sum(len(tokenizer.encode(text)) for text in unseen) < sum(map(len, unseen))
    assert tokenizer.unknown("zy" + letters[0]) == ["y", "z"]


def test_it_is_stored_as_a_model_that_sentencepiece_reads():
    spec = ModelSpec(DeepSpeech2Config(), TextConfig(), Subwords.learn(texts("abc ", 0), 20))
    read = ModelSpec.from_json(json.loads(json.dumps(spec.to_json())))
    assert read == spec and read.as_flags()["subwords"] == 20
    theirs = sentencepiece.SentencePieceProcessor(model_proto=read.alphabet.model)
    pieces = [read.alphabet.symbols[label] for label in read.alphabet.encode("abcab ca")]
    assert pieces == [*theirs.encode_as_pieces("abcab"), " ", *theirs.encode_as_pieces("ca")]


def test_too_few_for_the_letters_is_refused():
    with pytest.raises(UserError, match="--subwords=4 leaves no room beside the text's 4"):
        Subwords.learn(["ab c"], 4)
