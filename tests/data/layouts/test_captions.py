import random

import pytest

from tests.data.corpora import read, write


def captions(folder, *cues, suffix="srt"):
    def clock(seconds):
        return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}"

    blocks = [
        f"{n}\n{clock(a)} --> {clock(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1)
    ]
    path = write(folder / f"a.{suffix}", "WEBVTT\n\n" * (suffix == "vtt") + "".join(blocks))
    return [(r.offset, round(r.offset + r.duration, 3), r.text, r.speaker) for r in read(path)]


def said(folder, *texts):
    rows = captions(folder, *((2 * n, 2 * n + 1, text) for n, text in enumerate(texts)))
    return [(" ".join(text.split()), speaker) for *_, text, speaker in rows]


@pytest.mark.parametrize("seed", range(10))
def test_every_way_to_show_the_same_lines_gives_the_same_rows(tmp_path, seed):
    rng = random.Random(seed)
    lines = [" ".join(rng.choices(["ka", "lo", "mi"], k=2)) for _ in range(rng.randint(4, 12))]
    plain = [(2 * n, 2 * n + 2, line) for n, line in enumerate(lines)]
    lingering = [(a, min(b + 2, 2 * len(lines)), line) for a, b, line in plain]
    rolling = [(a, b, "\n".join(lines[max(a // 2 - 1, 0) : a // 2 + 1])) for a, b, _ in plain]
    with_steps = []
    for (start, end, text), line in zip(rolling, lines, strict=True):
        with_steps += [(start, end, text), (end, end + 0.01, f"{line}\n ")]
    for cues in (plain, lingering, rolling, with_steps):
        for suffix in ("srt", "vtt"):
            assert captions(tmp_path, *cues, suffix=suffix) == [(*cue, "") for cue in plain]


def test_a_repeated_line_and_two_people_at_once_are_kept_as_they_are(tmp_path):
    cues = [(0, 1, "no"), (1, 2, "no"), (2, 5, "no"), (4, 6, "yes"), (7, 8, "yes"), (9, 10, "so")]
    assert captions(tmp_path, *cues) == [(*cue, "") for cue in cues]
    voices = [(n, n + 3, f"<v {'AB'[n % 2]}>so") for n in range(4)]
    assert [end - start for start, end, *_ in captions(tmp_path, *voices, suffix="vtt")] == [3] * 4


@pytest.mark.parametrize(
    ("shown", "text", "speaker"),
    [
        (">> Yes.", "Yes.", ""),
        ("&gt;&gt; Yes. &amp;gt;&amp;gt; No.", "Yes. No.", ""),
        ("♪ Go ♪", "Go", ""),
        ("ANNA: Yes.", "Yes.", "ANNA"),
        ("- DR. LI:\nYes.", "Yes.", "DR. LI"),
        (">> Anna: Yes.", "Yes.", "Anna"),
        ("ANNA: Yes.\nBOB: No.", "Yes. No.", ""),
        ("(laughs) Yes (sighs\ndeeply).", "[laughs] Yes [sighs deeply].", ""),
        ("Yes,&nbsp;sir&amp;nbsp;Tom&nbsp", "Yes, sir Tom", ""),
        ("He said: go(ne) at 10:30", "He said: go(ne) at 10:30", ""),
        ("ANNA (V.O.): Yes.", "Yes.", "ANNA"),
        ("McCOY:yes", "yes", "McCOY"),
        ("So (laughs) I came (I think) on Monday", "So [laughs] I came (I think) on Monday", ""),
        ("(Are you awake?)", "(Are you awake?)", ""),
        ("OK: let us go", "OK: let us go", ""),
        (">> And I said: go", "And I said: go", ""),
        ("<<Oui>> ta: ba", "<<Oui>> ta: ba", ""),
    ],
)
def test_only_what_was_spoken_is_text(tmp_path, shown, text, speaker):
    assert said(tmp_path, shown, "♪♪", "and so on") == [(text, speaker), ("and so on", "")]


def test_names_are_told_from_speech_by_the_whole_file(tmp_path):
    meeting = said(tmp_path, "Anna Li: yes", "Bo: no", "Anna Li: so")
    assert meeting == [("yes", "Anna Li"), ("no", "Bo"), ("so", "Anna Li")]
    assert said(tmp_path, "张三：好", "李四：不", "张三：是") == [
        ("好", "张三"),
        ("不", "李四"),
        ("是", "张三"),
    ]
    broadcast = said(tmp_path, "HE SAID: GO", "ANNA: NO", "WELL", "YES")
    assert broadcast[:2] == [("HE SAID: GO", ""), ("NO", "ANNA")]


@pytest.mark.parametrize(
    "texts",
    [
        ["Il a dit: viens ici", "Il a dit: non", "et puis"],
        ["قال: تعال", "قال: لا", "ثم ذهب"],
        ["ሰላም:ነው:ወንድሜ:", "ሰላም:ለአንተ:ይሁን:", "እሺ:በቃ:ና:"],
        ["DNA: the code of life", "We read DNA.", "and so on"],
        ["O: ki: 'o ge'ej", "O: ha: wa:", "O: ki: ko:ji"],
    ],
)
def test_a_colon_of_speech_or_of_spelling_names_nobody(tmp_path, texts):
    assert said(tmp_path, *texts) == [(text, "") for text in texts]


def test_an_interjection_does_not_end_the_cue_around_it(tmp_path):
    cues = [(0, 5, "a long one"), (1, 2, "mhm"), (6, 11, "another"), (7, 8, "mhm")]
    assert captions(tmp_path, *cues) == [(*cue, "") for cue in cues]


def test_two_lines_that_leave_the_screen_together_keep_their_times(tmp_path):
    cues = [cue for n in (0, 5, 10) for cue in ((n, n + 4, "one"), (n + 0.5, n + 4, "two"))]
    assert captions(tmp_path, *cues) == [(*cue, "") for cue in cues]


def test_a_note_after_a_name_is_no_part_of_it(tmp_path):
    texts = "Ann Lee [she/her]: hello", "Bo (host): hi", "Ann Lee [she/her]: bye"
    assert said(tmp_path, *texts) == [("hello", "Ann Lee"), ("hi", "Bo"), ("bye", "Ann Lee")]


@pytest.mark.parametrize("later", ["(MAN COUGHS)", "[MAN laughs] so", "OH MAN!", "MAN, come back!"])
def test_a_name_in_a_tag_or_a_shout_is_still_a_name(tmp_path, later):
    assert said(tmp_path, "MAN: Hello there.", later)[0] == ("Hello there.", "MAN")


@pytest.mark.parametrize("names", [("Anna", "Bob"), ("Speaker 1", "Speaker 2")])
def test_names_that_take_turns_need_no_capitals(tmp_path, names):
    texts = [text for name in names * 2 for text in (f"{name}: Yes.", "Look: more")]
    assert said(tmp_path, *texts[:2], *texts[2::2], "so", "on")[:3] == [
        ("Yes.", names[0]),
        ("Look: more", ""),
        ("Yes.", names[1]),
    ]
