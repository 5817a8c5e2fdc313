"""Controlled vocabularies: reading a Lightroom keyword list, what it means, and writing one."""

import pytest

import harness
from annotate_dask.errors import InputError
from annotate_dask.labels import vocabulary as vocabulary_module
from annotate_dask.labels.vocabulary import Vocabulary
from annotate_dask.labels.word_edits import Edits
from annotate_dask.metadata.keyword_list import entries_in, read_keyword_list, write_keyword_list
from annotate_dask.settings import Settings

LIST = """\
[WHAT]
\t{subjects}
\tAnimals
\t\t[Pets]
\t\t\tdog
\t\t\t\t{puppy}
\t\t\t\t{mammal}
\t\t\tcat
\t\t\t\t{mammal}
\t\tHamerkop
\t\t\tHamerkop
\t\t\t\t{Scopus umbretta}
\tFruit
\t\tOrange
[STYLE]
\tOrange
\t\t{amber}
"""
DOG = "[WHAT]|Animals|[Pets]|dog {puppy} {mammal}"


def vocabulary_of(*keywords, words=LIST, known=(), edits=None, **settings):
    settings = Settings(words=entries_in(words), **settings)
    return Vocabulary(dict.fromkeys(keywords, 1), {}, dict(known), settings, edits)


def names_of(vocabulary):
    return set(map(vocabulary.name_of, vocabulary.ids))


@pytest.mark.parametrize(
    "text",
    [
        LIST,
        LIST.replace("\n", "\r\n"),
        LIST.replace("\n", "\r"),
        LIST.replace("\t", "  "),
        LIST.replace("\n", " \t\n\n"),
        "Include On Export,Export Containing Keywords,Export Synonyms,Person Type Keyword,\n"
        + "".join(
            f'{"N" if "[" in line else "Y"},Y,Y,N,"{line.replace("[", "").replace("]", "")}"\n'
            for line in LIST.splitlines()
        ),
    ],
    ids=["tabs", "Windows", "classic Mac", "spaces", "blank lines", "CSV"],
)
def test_each_form_of_a_list_gives_the_same_entries(text):
    assert entries_in(text) == entries_in(LIST)
    assert entries_in(text)[:4] == [
        "[WHAT] {subjects}",
        "[WHAT]|Animals",
        "[WHAT]|Animals|[Pets]",
        DOG,
    ]


def test_a_stray_space_in_a_plain_list_makes_no_child():
    assert entries_in("cow\n dog\nAnimals|cat\n") == ["cow", "dog", "Animals|cat"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"\t{puppy}\ndog\n", "words.txt: line 1: the synonym {puppy} has no keyword"),
        (b"[STYLE]\n\t{look}\n", "words.txt lists no words"),
        (b"SQLite format 3\0", "words.txt: is not a text file"),
        (b"Caf\xe9", "words.txt: not UTF-8"),
    ],
)
def test_a_bad_list_is_refused_by_name(tmp_path, content, reason):
    (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(InputError, match=reason):
        read_keyword_list(str(tmp_path / "words.txt"))


def test_containers_and_synonyms_are_no_words_even_where_photos_have_them():
    vocabulary = vocabulary_of("puppy", "mammal", "subjects", "STYLE", "[WHAT]|Animals", "Pets")
    assert names_of(vocabulary) == {
        *("Animals", "dog", "cat", "Animals|Hamerkop", "Animals|Hamerkop|Hamerkop"),
        *("Fruit", "Fruit|Orange", "STYLE|Orange"),
    }


@pytest.mark.parametrize(
    ("keyword", "names"),
    [
        ("puppy", ("Animals", "dog")),
        ("Animals|puppy", ("Animals", "dog")),
        ("Animals|dog", ("Animals", "dog")),  # An exported photo lacks the containers.
        ("amber", ("STYLE|Orange",)),
        ("mammal", ()),
        ("Toys|puppy", ("Toys", "puppy")),
        ("subjects|maths", ("subjects", "maths")),
    ],
)
def test_a_photos_keyword_finds_its_word_in_the_list(keyword, names):
    vocabulary = vocabulary_of(keyword)
    assert vocabulary.names(keyword) == names
    assert [vocabulary.id_of(name) for name in names] == list(vocabulary.lineage(keyword))


def test_a_list_gives_an_existing_word_its_parent_and_keeps_its_id():
    before = vocabulary_of("dog", words="")
    after = vocabulary_of("dog", words="Animals|dog", known=before.rows())
    assert after.keyword("dog") == "Animals|dog"
    assert after.lineage("dog") == ("animals", before.id_of("dog"))


def test_a_namesake_in_the_list_leaves_the_photos_word_whole():
    vocabulary = vocabulary_of("Fruit|Orange", "Orange", words="Colour|Orange")
    assert vocabulary.names("Orange") == ("Fruit", "Fruit|Orange")
    assert vocabulary.names("Colour|Orange") == ("Colour", "Colour|Orange")


def test_only_a_long_lists_words_without_examples_are_encoded_by_name_alone(monkeypatch):
    assert vocabulary_of().texts("cat") == ("cat", "mammal", "cat (Pets)")
    monkeypatch.setattr(vocabulary_module, "LONG_LIST", 5)
    assert vocabulary_of("dog").texts("cat") == ("cat",)
    assert vocabulary_of("dog").texts("dog") == ("dog", "puppy", "mammal", "dog (Pets)")


def test_a_list_is_exported_as_it_came():
    assert write_keyword_list(vocabulary_of().as_list()) == LIST


def test_the_export_has_todays_words():
    edits = Edits(
        {"kuh": "Kuh", "sea": "sea", "todo": "todo"},
        merged={"kuh": "cow"},
        names={"sea": "ocean"},
        search_only=frozenset({"todo"}),
    )
    keywords = "Farm|cow", "Kuh", "sea", "todo", "People|Ann", "Paris, France"
    vocabulary = vocabulary_of(
        *keywords, words="", edits=edits, synonyms=[["cow", "cattle"]], ignore=["Farm", "People|*"]
    )
    text = write_keyword_list(vocabulary.as_list())
    assert text == "[Farm]\n\tcow\n\t\t{cattle}\n\t\t{Kuh}\nocean\nParis‚ France\n"


def test_the_real_list_of_birds():
    path = harness.shared_data("samples") / "bird-keywords.txt"
    vocabulary = vocabulary_of(words=path.read_text("utf-8"))
    assert len(vocabulary.ids) == 11_178
    assert vocabulary.names("Struthio camelus") == ("Ostriches", "Common Ostrich")
    assert vocabulary.names("Scopus umbretta") == ("Hamerkop", "Hamerkop|Hamerkop")
    assert not [name for name in names_of(vocabulary) if "IOC" in name or "{" in name]
