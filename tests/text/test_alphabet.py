import itertools

from deepspeech_tf.text.alphabet import Alphabet, frames_needed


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
