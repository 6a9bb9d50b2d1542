import random
import sys
import unicodedata

import pytest

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.normalizer import normalize, removed_from
from deepspeech_tf.text.settings import TextConfig

CONFIGS = [
    TextConfig(text_casing=casing, kept_punctuation=kept)
    for casing in ("lower", "turkish", "keep")
    for kept in ("", "'-", "\u2019·")
]
CONFIGS += [
    TextConfig(cased_letters="aIJΣ"),
    TextConfig(text_casing="turkish", cased_letters="AIİJ"),
    TextConfig(replacements=(("aa", "a"), ("-", ""), ("j", "a"), ("ı i", "i"))),
]
AWKWARD = "aIİıiΣςJ'\u2019-. \t\u00a0\u200b\u200c\u200d\ufeff"
AWKWARD += "\u0301\u0307\u030c\u0323\u0338<<>>[]{}+\u0387\u1100\u1161"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Yes,\tit\u2019s\u00a0ME!\r\n", "yes it's me"),
        ("'Tis the dogs' ''own'' rock'n'roll", "tis the dogs own rock'n'roll"),
        ("well-known\u2014or\u2026not", "well known or not"),
        ("null NaN 007 $5", "null nan 007 $5"),
        ("\ufeffsoft\u00adly\u200e\x00", "softly"),
        ("E\u0301 Straße ΟΔΟΣ", "é straße οδος"),
        ("J\u030c", "ǰ"),
        ("किताब। สวัสดี 你好，世界。", "किताब สวัสดี 你好 世界"),
        ("می\u200cروم \u200d അവന്\u200d", "می\u200cروم അവന്\u200d"),
        ("?!", ""),
        ("[Door slams] yes<unk>go {BREATH} ++UH++ <i>on</i>", "yes go on"),
        ("<<ሰላም>> a < b > c (so) c++", "<<ሰላም>> a < b > c so c++"),
        ("[" + "so " * 20 + "]", " ".join(["so"] * 20)),
    ],
)
def test_the_default(text, expected):
    assert normalize(text, TextConfig()) == expected


def test_the_options():
    assert normalize("IŞIK İÇİN I\u0307", TextConfig(text_casing="turkish")) == "ışık için i"
    assert normalize("Yes, Sir", TextConfig(text_casing="keep")) == "Yes Sir"
    assert normalize("\u2019n Col·le, x-y", TextConfig(kept_punctuation="'·")) == "'n col·le x y"


def test_tags_are_text_for_an_older_model_and_where_their_brackets_are_letters():
    older = TextConfig(transcript_tags="read")
    assert normalize("[noise] go <unk>", older) == "noise go <unk>"
    assert normalize("<lY >mr [noise] <a>", TextConfig(kept_punctuation="<>")) == "<ly >mr <a>"


def test_replacements_take_the_longest_spelling_and_come_before_punctuation():
    config = TextConfig(replacements=(("c", "k"), ("ch", "č"), ("'", "\u02bc"), ("-", "")))
    assert normalize("'Chic co-co", config) == "\u02bcčik koko"
    with pytest.raises(UserError, match="never finish"):
        normalize("a" * 30 + "b", TextConfig(replacements=(("ab", "bba"),)))


def test_what_was_removed_is_told():
    found = removed_from("'So,' it\u2019s [a-b] x-y·z", TextConfig(kept_punctuation="·"))
    assert found == (["[a-b]"], [",", "-", "'", "'"])


@pytest.mark.parametrize("config", CONFIGS)
def test_it_is_idempotent_and_gives_composed_text(config):
    rng = random.Random(0)
    for _ in range(3000):
        pool = [*AWKWARD, *(chr(rng.randrange(limit)) for limit in (0x3000, sys.maxunicode) * 3)]
        text = "".join(rng.choices(pool, k=rng.randint(1, 8)))
        once = normalize(text, config)
        assert normalize(once, config) == once, ascii(text)
        assert unicodedata.is_normalized("NFC", once), ascii(text)
        assert normalize(unicodedata.normalize("NFD", text), config) == once, ascii(text)
