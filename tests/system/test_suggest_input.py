"""`common` and `suggest` on a file: what the reader takes and refuses, the limit, and the output."""

import os

import pytest

from application import both_ways, random_follows
from graphs import as_input
from programs import mutuald

CLEAN = "ann: bob,cy,dee\nbob: ann,cy,dee\ncy: ann,bob,zoë\nzoë: cy\n"
SHARED = "ann:bob\tcy,dee\nann:cy\tbob\nann:zoë\tcy\nbob:cy\tann\nbob:zoë\tcy\n"


def ask(text, *arguments, **options):
    return mutuald("-c", "/absent.conf", *arguments, "--input", "-",
                   stdin=text if isinstance(text, bytes) else text.encode(), **options)


def star(followers, hub="hub"):
    return "".join(f"{n}: {hub}\n" for n in range(followers))


@pytest.mark.parametrize("text", [
    CLEAN,
    CLEAN.rstrip(),
    "\ufeff" + CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "\r"),
    CLEAN.replace("\n", "\n\ufeff"),
    CLEAN.replace("\n", "\n\n \t\n,,\n"),
    CLEAN.replace(",", ";"),
    CLEAN.replace(",", "\t"),
    CLEAN.replace(",", " "),
    CLEAN.replace(",", " ,, ").replace(": ", " :,").replace("\n", ", \n  "),
    CLEAN.replace(": ", ":"),
    CLEAN.replace(": ", "：\u3000").replace(",", "，"),
    CLEAN.replace(" ", "\u00a0"),
    "".join(f'"{line}"\n' for line in CLEAN.replace(",", '","').splitlines()),
    CLEAN + CLEAN + "ann: cy,cy,ann\ndee: dee\nnobody:\n",
    CLEAN.replace("ann: bob,", "ann: bob\nann: "),
])
def test_untidy_text_gives_the_clean_result(text):
    result = ask(text, "common").expect(0)
    assert (result.out, result.err) == (SHARED, "")


@pytest.mark.parametrize("bad, words", [
    (b"ann bob", "no colon"),
    (b"ann", "no colon"),
    (b": bob", "no user before the colon"),
    (b"ann lee: bob", "more than one id"),
    (b"ann: bob cy: dee", "second colon"),
    (b"ann: [bob, cy]", "brackets"),
    ("zoë: ann".encode("latin-1"), "not UTF-8"),
    ("ann: bob".encode("utf-16"), "not UTF-8"),
    ("ann: bob".encode("utf-16-le"), "not UTF-8"),
    (b"ann: \xed\xa0\x80", "not UTF-8"),
    (b"ann: bob\xe4\xb8", "not UTF-8"),
    (b"ann: \x1b[1mbob", "control character"),
    (b"ann: " + b"x" * 1025, "longer than 1024 bytes"),
    (b"Ann: bob", '"Ann" and "ann" (line 1) differ only in letter case; give --ignore-case'),
    ("bob: ZOË".encode(), '"ZOË" and "zoë" (line 3) differ only in letter case'),
], ids=lambda value: ascii(value)[:24])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_bad_line_is_named_and_nothing_is_printed(bad, words, newline):
    result = ask((CLEAN + "\n").replace("\n", newline).encode() + bad, "suggest").expect(2)
    assert "standard input, line 6: " in result.err and words in result.err
    assert result.out == ""


def test_ids_and_line_numbers_survive_the_edges_of_the_buffer():
    longest = "é" * 512
    text = "".join(f"u{n}:{' ' * (n % 7)}{longest},名{n // 2}\r\n" for n in range(1000))
    assert ask(text, "common", "--min", 2).expect(0).out == "".join(
        f"{a}:{b}\t{longest},名{n}\n" for a, b, n in sorted((f"u{n * 2}", f"u{n * 2 + 1}", n) for n in range(500)))
    assert "line 1001: no colon" in ask(text + "oops", "common").expect(2).err


def test_a_line_may_be_of_any_length():
    many = [str(n) for n in range(3, 100_000)]
    text = f"1: {','.join(many)}\n2: {' '.join(reversed(many))}\n"
    assert ask(text, "common").expect(0).out == f"1:2\t{','.join(many)}\n"


def test_a_few_pairs_among_very_many_users_come_in_order():
    text = f"0: 1,2,3\n90000: 1\n70000: 2\n80000: 3\n4: {','.join(map(str, range(5, 60_000)))}\n"
    assert ask(text, "common").expect(0).out == "0:70000\t2\n0:80000\t3\n0:90000\t1\n"


def test_the_case_options_settle_ids_that_differ_only_in_case():
    text = "Ann: cy\nann: dee\nbob: CY,dee\n"
    assert ask(text, "common", "--ignore-case").expect(0).out == "Ann:bob\tcy,dee\n"
    assert ask(text, "common", "--match-case").expect(0).out == "ann:bob\tdee\n"
    assert ask(text, "common", "ANN", "Bob", "--ignore-case").expect(0).out == "cy\ndee\n"
    assert "--ignore-case" in ask(CLEAN, "suggest", "ANN").expect(2).err


@pytest.mark.parametrize("ordered", [
    ["-10", "-9", "0", "007", "7", "10", "18446744073709551615", "100000000000000000000000"],
    ["-10", "-9", "10", "7", "Z", "a", "é"],
])
def test_ids_order_as_numbers_only_if_all_are_integers(ordered):
    listed = ",".join(reversed(ordered))
    assert ask(f"1: {listed}\n2: {listed}\n", "common", 1, 2).expect(0).out.split() == ordered


def test_an_unknown_id_gives_a_warning_and_does_not_change_the_order():
    result = ask("1: 9,10\n2: 9,10\n", "common", 1, "who", "--json").expect(0)
    assert result.json == {"left_out": [], "users": ["1", "who"], "common": []}
    assert '"who" follows nobody' in result.err
    assert ask(CLEAN, "suggest", "who").expect(0).out == ""


@pytest.mark.parametrize("command, key", [("common", "pairs"), ("suggest", "suggestions")])
def test_empty_input_gives_a_warning_and_an_empty_answer(command, key):
    result = ask("", command, "--json").expect(0)
    assert result.json == {"left_out": [], key: []} and "no follows" in result.err


@pytest.mark.threads
def test_json_holds_the_same_as_the_lines():
    text = as_input(random_follows(400, 30))
    assert [f"{':'.join(pair['users'])}\t{','.join(pair['common'])}"
            for pair in ask(text, "common", "--json").json["pairs"]] == ask(text, "common").out.splitlines() != []
    assert [f"{each['user']}\t{each['candidate']}\t{each['count']:d}" for each in
            ask(text, "suggest", "--json").json["suggestions"]] == ask(text, "suggest").out.splitlines() != []


def test_suggestions_leave_out_the_followed_and_break_ties_by_id():
    follows = both_ways([(1, 2), (1, 3), (2, 10), (2, 9), (2, 5), (2, 20), (3, 20)]) + [(1, 5), (9, 1)]
    assert ask(as_input(follows), "suggest", 1).expect(0).out == "1\t20\t2\n1\t9\t1\n1\t10\t1\n"


def test_a_hot_user_is_refused_by_name_and_can_be_left_out():
    text = star(100_000) + "1: small\n2: small\n"
    refusal = ask(text, "common").expect(3)
    assert refusal.out == "" and "small" not in refusal.err
    assert "4,999,950,001 pairs" in refusal.err and "hub (100,000 followers)" in refusal.err
    assert "--max-followers 99999," in refusal.err
    result = ask(text, "common", "--max-followers", 99_999, "--json").expect(0)
    assert result.json == {"left_out": [{"user": "hub", "followers": 100_000}],
                           "pairs": [{"users": ["1", "2"], "common": ["small"]}]}
    assert 'left out 1 user: "hub" (100,000 followers)' in result.err
    assert ask(text, "common", 1, 2).expect(0).out == "hub\nsmall\n"
    assert ask(text, "common", 1, "small", "--max-followers", 5, "--json").json["left_out"] == []


def test_a_hot_user_stops_suggest_only_if_they_follow_back():
    assert ask(star(50_000), "suggest").expect(0).out == ""
    text = star(50_000) + f"hub: {','.join(map(str, range(50_000)))}\n"
    assert "hub (50,000 followers)" in ask(text, "suggest").expect(3).err
    assert ask(text, "suggest", 7, "--top", 2).expect(0).out == "7\t0\t1\n7\t1\t1\n"


def test_the_limit_is_exact_and_its_advice_suffices():
    text = star(10, "a") + star(10, "b") + star(4, "c")
    assert len(ask(text, "common", "--limit", 96).expect(0).out.splitlines()) == 45
    assert "a (10 followers), b (10 followers). Leave such users out with --max-followers 9," in ask(
        text, "common", "--limit", 95).expect(3).err
    assert len(ask(text, "common", "--limit", 95, "--max-followers", 9).expect(0).out.splitlines()) == 6


@pytest.mark.threads
def test_a_closed_pipe_ends_the_work_quietly():
    # Writing all of these pairs would outlast any test's patience.
    reader, writer = os.pipe()
    os.close(reader)
    result = ask(star(300_000), "common", "--limit", 10 ** 12, stdout=writer)
    os.close(writer)
    assert (result.code, result.err) == (0, "")


def test_a_full_disk_is_a_failure():
    with open("/dev/full", "wb") as full:
        assert "No space left" in ask(CLEAN, "common", stdout=full).expect(4).err


def test_a_file_is_read_by_name(tmp_path):
    file = tmp_path / "follows.txt"
    assert "No such file" in mutuald("common", "--input", file).expect(2).err
    assert "Is a directory" in mutuald("common", "--input", tmp_path).expect(2).err
    file.write_text(CLEAN, encoding="utf-8")
    assert mutuald("common", "--input", file).expect(0).out == SHARED


@pytest.mark.parametrize("arguments, words", [
    (["common", "ann"], "two ids"),
    (["suggest", "ann", "bob"], "usage"),
    (["suggest", "--top", 0], "--top takes a whole number"),
    (["suggest", "--top", -1], "--top takes a whole number"),
    (["common", "--min", "few"], "--min takes a whole number"),
    (["common", "--ignore-case", "--match-case"], "not both"),
])
def test_bad_arguments_are_named(arguments, words):
    assert words in ask(CLEAN, *arguments).expect(2).err
