import string
import unicodedata

import pytest

from deepspeech_tf.data.settings import CorpusConfig
from deepspeech_tf.data.spelling import choose_spelling, restated_spelling
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig

LATIN, TURKISH = " " + string.ascii_lowercase, " abcçdefgğhıijklmnoöprsştuüvyz"


@pytest.fixture
def choose(tmp_path):
    def run(alphabet=None, replacements=None, saved=None, source=None, texts=(), **flags):
        if alphabet:
            flags["alphabet_config_path"] = tmp_path / "alphabet.txt"
            flags["alphabet_config_path"].write_text("\n".join(alphabet), "utf-8")
        if replacements is not None:
            flags["replacements_path"] = tmp_path / "variants.txt"
            flags["replacements_path"].write_text(replacements, "utf-8")
        config = CorpusConfig(**flags)
        return (
            restated_spelling(config, saved) if saved else choose_spelling(config, texts, source)
        ).text

    return run


@pytest.mark.parametrize(
    ("alphabet", "written", "expected"),
    [
        (LATIN + "'^:-", "'Orip, ma-fana' tira:", "'orip ma-fana' tira:"),
        ([*LATIN, "l·l"], "Col·legi!", "col·legi"),
        (TURKISH, "İyi IŞIK", "iyi ışık"),
        (TURKISH + "qwxàçéèñßøåæþ".replace("ç", ""), "It", "it"),
        (LATIN.upper(), "Straße, it", "STRASSE IT"),
        (" IİKŞY", "iyi ışık", "İYİ IŞIK"),
        (LATIN + "N", "SiNa", "siNa"),
        (LATIN + LATIN.upper().strip(), "Yes, Sir", "Yes Sir"),
    ],
)
def test_an_alphabet_file_alone_is_enough_and_the_run_resumes(choose, alphabet, written, expected):
    text = choose(alphabet)
    assert normalize(written, text) == expected
    assert choose(alphabet, saved=text) == choose(alphabet, saved=text, **text.as_flags()) == text


def test_a_casing_that_is_given_wins(choose):
    assert normalize("IŞIK", choose(TURKISH, text_casing="lower")) == "işik"
    assert normalize("Na", choose(LATIN + "N", text_casing="lower")) == "na"


def test_a_stored_model_takes_no_rule_that_it_was_not_trained_with(choose):
    older = TextConfig(transcript_tags="read")
    assert choose(TURKISH + "'A", saved=older) == older


@pytest.mark.parametrize(
    "content",
    [
        "ሠ → ሰ\nPH → f\n- →",
        "# Variants\r\n\r\nሠ\tሰ\t\r\nph\tf\t\r\n-\t\t\r\n",
        "\ufeffሠ,ሰ\nph,f\n-,\n",
        'From;To\n"ሠ","ሰ"\nph, f  # Greek\n"-";""\n,\n',
        " ሠ  ሰ \nph->f\nph = f\n- => ",
    ],
)
def test_replacements_are_read_however_they_are_typed(choose, content):
    assert choose(replacements=content).replacements == (("ሠ", "ሰ"), ("ph", "f"), ("-", ""))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a b\nሠ", ":2: 'ሠ' is not a replacement"),
        ("a, b -> c", ":1: 'a, b -> c' is not a replacement"),
        ("a b c", ":1: 'a b c' is not a replacement"),
        ("a b\nA c", ":2: line 1 replaces 'a' too"),
        ("a b\nb c", ":1: the result 'b' would be replaced in its turn"),
        ("n ng", ":1: .* with the line ng -> ng"),
    ],
)
def test_a_faulty_replacement_is_named(choose, content, message):
    with pytest.raises(UserError, match=f"variants.txt{message}"):
        choose(replacements=content)


def test_a_quoted_side_keeps_its_spaces(choose):
    assert normalize("R&B", choose(replacements='& -> " and "')) == "r and b"


def test_a_source_hands_its_replacements_on_unless_others_are_given(choose):
    source = choose(replacements="n ng\nng ng")
    assert normalize("na nga", choose(source=source)) == "nga nga"
    assert choose(replacements="", source=source).replacements == ()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("IŞIK İstanbul'da yandı.", "ışık istanbul'da yandı"),
        ("Bakı İçərişəhər QIZ", "bakı içərişəhər qız"),
        ("I think it is in Diyarbakır, isn't it?", "i think it is in diyarbakır isn't it"),
        ("El col·legi, la cel·la.", "el col·legi la cel·la"),
        ("Kanien'kéha:ka tsi niiá:we'", "kanien'kéha:ka tsi niiá:we"),
        ("ó:nen ke:'tho iá:ken: hen", "ó:nen ke:'tho iá:ken: hen"),
        ("བཀྲ་ཤིས་བདེ་ལེགས།", "བཀྲ་ཤིས་བདེ་ལེགས"),
        ("She said: at 10:30, see a:b", "she said at 10 30 see a b"),
        ("yes [noise:door] no", "yes no"),
        ("a,b,c well-known x–y", "a b c well known x y"),
        ("ሰላም፡ነው ሰላም:ነው", "ሰላም ነው ሰላም ነው"),
        ("他说:约翰·史密斯", "他说 约翰 史密斯"),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_new_run_learns_its_casing_and_marks_from_its_text(choose, written, expected, form):
    text = choose(texts=[unicodedata.normalize(form, written)])
    assert normalize(written, text) == expected
    assert choose(texts=["other: Text"], saved=text) == text


def test_flags_files_and_stored_runs_overrule_the_text(choose):
    texts = ["IŞIK ılık a:b"]
    assert choose(texts=texts, text_casing="lower").text_casing == "lower"
    assert choose(texts=texts, replacements=': -> " "').kept_punctuation == ""
    assert choose(texts=texts, alphabet=LATIN) == choose()
    assert choose(texts=texts, saved=choose()) == choose()
    assert choose(texts=texts, source=choose()) == choose(texts=texts) != choose()


def test_a_run_that_was_given_marks_and_found_more_resumes_by_the_same_command(choose):
    first = choose(texts=["a-b c:d"], kept_punctuation="-")
    assert first.kept_punctuation == "-:"
    assert choose(saved=first, kept_punctuation="-") == first
    assert choose(saved=first, kept_punctuation="!") != first
