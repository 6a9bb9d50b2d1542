import itertools
import random

from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.tokenizer import frames_needed


def test_the_blank_comes_after_the_sorted_symbols():
    alphabet = Alphabet.from_texts(["cab", "a b"])
    assert (alphabet.symbols, alphabet.blank, alphabet.num_classes) == (tuple(" abc"), 4, 5)
    assert alphabet.encode("a c") == [1, 0, 3]
    assert alphabet.unknown("zany") == ["n", "y", "z"]


def test_frames_needed_is_the_length_of_the_shortest_ctc_path():
    shortest = {}
    for frames in range(8):
        for path in itertools.product("ab-", repeat=frames):
            text = "".join(label for label, _ in itertools.groupby(path) if label != "-")
            shortest.setdefault(text, frames)
    assert {text: frames_needed(text) for text in shortest} == shortest


def spellings(text, symbols):
    if not text:
        yield []
    for symbol in symbols:
        if text.startswith(symbol):
            yield from ([symbol, *rest] for rest in spellings(text[len(symbol) :], symbols))


def test_the_longest_label_is_taken_unless_it_is_a_dead_end():
    alphabet = Alphabet(("a", "n", "ng", "gb", "ẹ\u0301"))
    assert alphabet.split("ngangbẹ\u0301") == ["ng", "a", "n", "gb", "ẹ\u0301"]
    assert alphabet.unknown("ngba ga") == [" ", "g"]


def test_a_text_is_encoded_whenever_any_labels_spell_it():
    rng = random.Random(0)
    pool = ["".join(each) for size in (1, 2, 3) for each in itertools.product("a.]", repeat=size)]
    for _ in range(1000):
        alphabet = Alphabet(tuple(rng.sample(pool, 12)))
        text = "".join(rng.choices("a.]", k=rng.randrange(8)))
        ways = list(spellings(text, alphabet.symbols))
        assert bool(ways) != bool(alphabet.unknown(text))
        if ways:
            longest_first = max(ways, key=lambda way: [*map(len, way)])
            assert [alphabet.symbols[label] for label in alphabet.encode(text)] == longest_first
