import random
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from deepspeech_tf.cli.build_lm import COMMAND
from deepspeech_tf.decoding.lm.lm_file import KenLM
from deepspeech_tf.errors import UserError
from tests.decoding.cases import ENGLISH, Arpa, arpa_from


def random_sentences(seed, count, vocabulary_size):
    rng = random.Random(seed)
    words = [f"w{index}" for index in range(vocabulary_size)]
    zipf = [1 / rank for rank in range(1, vocabulary_size + 1)]
    return [" ".join(rng.choices(words, zipf, k=rng.randint(1, 7))) for _ in range(count)]


def textbook_kneser_ney(sentences, order):
    """P(word | context), from dictionaries and the published formulas."""
    seen = Counter(
        words[start : start + length]
        for words in (("<s>", *sentence.split(), "</s>") for sentence in sentences)
        for length in range(1, order + 1)
        for start in range(len(words) - length + 1)
    )
    del seen["<s>",]
    preceded = Counter(ngram[1:] for ngram in seen)
    counts = {g: seen[g] if len(g) == order or g[0] == "<s>" else preceded[g] for g in seen}
    n = Counter((len(ngram), count) for ngram, count in counts.items())
    followers = defaultdict(dict)
    for ngram, count in counts.items():
        followers[ngram[:-1]][ngram[-1]] = count

    def discount(length, count):
        k, y = min(count, 3), n[length, 1] / (n[length, 1] + 2 * n[length, 2])
        return k - (k + 1) * y * n[length, k + 1] / n[length, k] if k else 0

    def probability(context, word):
        lower = probability(context[1:], word) if context else 1 / (len(followers[()]) + 1)
        if not (after := followers.get(context)):
            return lower
        count, length = after.get(word, 0), len(context) + 1
        spare = sum(discount(length, each) for each in after.values())
        return (count - discount(length, count) + spare * lower) / sum(after.values())

    return probability


@pytest.mark.parametrize("order", [2, 3])
def test_probabilities_equal_the_textbooks(tmp_path, order):
    sentences = random_sentences(0, 500, 300)
    arpa = Arpa(arpa_from(tmp_path, sentences, arpa_order=order))
    probability, rng = textbook_kneser_ney(sentences, order), random.Random(0)
    for ngram in rng.sample([ngram for ngram in arpa.entries if ngram != ("<s>",)], 300):
        for word in (ngram[-1], "w7", "<unk>"):
            expected = probability(ngram[:-1], word)
            assert 10 ** arpa.log10(ngram[:-1], word) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("sentences", "flags"),
    [
        (["a"], {}),
        (["a"], {"arpa_order": 6}),
        (["a b"], {"arpa_prune": (0, 5)}),
        (["a b c"] * 20, {"arpa_order": 4}),
        (["你好", "好 吗"], {}),
        (random_sentences(1, 60, 12), {"arpa_order": 2}),
        (random_sentences(2, 60, 12), {"arpa_order": 6}),
        (random_sentences(3, 150, 25), {"arpa_order": 4, "arpa_prune": (0, 1, 2)}),
        (random_sentences(4, 150, 25), {"top_k": 5, "arpa_prune": (0, 0, 1)}),
        (random_sentences(5, 30, 12), {"lm_units": "characters"}),
    ],
)
def test_kenlm_loads_the_file_and_each_context_sums_to_one(tmp_path, sentences, flags):
    path = arpa_from(tmp_path, sentences, **flags)
    kenlm = KenLM(path)
    for context in [(), ("<unk>", "<unk>"), *Arpa(path).entries]:
        if "</s>" in context:
            continue
        state = kenlm.sentence_start if "<s>" in context else kenlm.no_history
        for word in context["<s>" in context :]:
            state, _ = kenlm.score(state, word)
        log10s = [kenlm.score(state, token)[1] for token in [*kenlm.tokens, "<unk>", "</s>"]]
        total = sum(10**log10 for log10 in log10s)
        assert total == pytest.approx(1, abs=1e-5), context


def test_pruning_and_the_vocabulary_cap_drop_the_rare(tmp_path):
    sentences = ["a b c"] * 2 + ["a b d", "e a"]
    pruned = Arpa(arpa_from(tmp_path, sentences, arpa_prune=(0, 0, 1))).entries
    assert {("a", "b", "c"), ("b", "d")} <= pruned.keys()
    assert ("a", "b", "d") not in pruned
    capped = Arpa(arpa_from(tmp_path, sentences, top_k=2))
    assert capped.words == ["<unk>", "<s>", "</s>", "a", "b"]
    assert ("a", "b", "<unk>") in capped.entries


def test_words_outside_the_alphabet_count_as_unknown_unless_they_are_the_most(tmp_path):
    assert "café" not in Arpa(arpa_from(tmp_path, ["the café is shut"], ENGLISH)).words
    with pytest.raises(UserError, match=r"cannot spell 75\.0%"):
        arpa_from(tmp_path, ["это мой дом ok"], ENGLISH)


def test_corpora_and_plain_text_are_read_together_and_normalised(tmp_path, capsys):
    (tmp_path / "corpus.csv").write_text('wav_filename,transcript\nx.wav,"Hello, NULL!"\n')
    (tmp_path / "a.txt").write_bytes("\ufeffIt’s here.\r\n\r\n".encode())
    (tmp_path / "b.txt").write_bytes("wide".encode("utf-16"))
    files = ",".join(str(tmp_path / name) for name in ("corpus.csv", "a.txt", "b.txt"))
    assert COMMAND.run([f"--files={files}", f"--lm_path={tmp_path}/lm.arpa"]) == 0
    words = [each for each in Arpa(tmp_path / "lm.arpa").words if not each.startswith("<")]
    assert words == ["hello", "here", "it's", "null", "wide"]
    assert "fixed discounts" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "flag", "message"),
    [
        ("a.txt", b" \n?!\n", "", "holds no words"),
        ("a.txt", None, "", "cannot be read"),
        ("a.text", b"just words", "", "must be named *.txt"),
        ("a.txt", "ok\ncafé".encode("latin-1"), "", "a.txt:2 is not UTF-8"),
        ("a.txt", b"a", "--arpa_prune=1", "must start with 0"),
        ("a.txt", b"a", "--arpa_prune=0,2,1", "never fall"),
        ("a.txt", b"a", "--arpa_prune=0,0,0,1", "more numbers"),
        ("a.txt", b"a", "--lm_path=a.txt", "would overwrite --files"),
        ("a.txt", b"a", "--lm_path=.", "is a folder"),
    ],
)
def test_bad_input_is_explained(tmp_path, monkeypatch, capsys, name, content, flag, message):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        Path(name).write_bytes(content)
    assert COMMAND.run([f"--files={name}", "--lm_path=lm.arpa", *flag.split()]) == 1
    assert message in capsys.readouterr().err
    assert not Path("lm.arpa").exists()
