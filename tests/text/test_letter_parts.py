import itertools

from deepspeech_tf.text.letter_parts import parts_of, shared_parts


def test_ethiopic_parts_agree_with_the_rows_and_columns_of_the_code_chart():
    plain = [row * 8 + column for row in (0x240, 0x241, 0x254, 0x259) for column in range(7)]
    for a, b in itertools.combinations(plain, 2):
        shared = parts_of(chr(a)) & parts_of(chr(b))
        assert len(shared) == (a // 8 == b // 8) + (a % 8 == b % 8)


def test_only_parts_that_several_labels_have_are_listed():
    labels = ["a", "á", "é", "ẹ́", "b", " ", "ab", "か", "が"]
    found = {"".join(labels[index] for index in owners) for owners in shared_parts(labels)}
    assert found == {"aá", "áéẹ́", "éẹ́", "かが"}
    assert shared_parts("abc -") == []
