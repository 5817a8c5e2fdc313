import random
from contextlib import suppress
from datetime import date

import pytest

from annotate_dask.errors import InputError
from annotate_dask.keywords import normalise
from annotate_dask.labels.vocabulary import Vocabulary
from annotate_dask.labels.word_list import WordList
from annotate_dask.search.query import parse_query
from annotate_dask.settings import Settings

NAMES = ["bear", "polar", "Polar bear", "café", "-5 °C", "sea", "boat", "date:night"]
NAMES += ["cat", "dog", "person", "horse", "elephant", "bus", "knife", "puppy", "skis", "hot dog"]
KEYWORDS = dict.fromkeys([*NAMES, "Pets|dog"], 1)
VOCABULARY = Vocabulary(KEYWORDS, {}, {}, Settings.parse({"synonyms": [["boat", "ship"]]}))
WORDS = WordList(NAMES, list(map(normalise, NAMES)), VOCABULARY)


class Language:
    """Answers as the real text encoder does, which `pipeline/test_language.py` asks."""

    def is_a_word(self, typed):
        return typed not in ("baot", "dgo", "dpg", "elefant")

    def is_meaningless(self, text):
        return text in ("dgo", "dpg")

    def mean_the_same(self, one, other):
        return (one, other) == ("hors", "horse")


def with_language(text):
    return parse_query(text, WORDS, Language())


@pytest.mark.parametrize("read", [with_language, lambda text: parse_query(text, WORDS)])
@pytest.mark.parametrize(
    ("text", "understood"),
    [
        ("sea bear", "sea and bear"),
        ('"polar  BEAR" -sea', "Polar bear and not sea"),
        ("polar bear sea", "Polar bear and sea"),
        ('"polar" bear', "polar and bear"),
        ("polar, bear", "polar and bear"),
        ("polar bear, sea", "Polar bear and sea"),
        ("sea,boat", "sea and boat"),
        ('sea -"polar bear"', "sea and not Polar bear"),
        ("sea -polar bear", "sea and not Polar bear"),
        ("CAFE\u0301, sea sea", "café and sea"),
        ('"-5 °C"', "-5 °C"),
        ("-5 °C", "-5 °C"),
        ("bear OR boat OR café sea", "(bear or boat or café) and sea"),
        ("sea 2019 -1999", "sea and taken 2019 and not taken 1999"),
        ("date:night", "date:night"),
        ("sea Date:2019-6..2019-08", "sea and taken from 2019-06 to 2019-08"),
        ("date:..2019 OR rating:4..", "taken up to 2019 or rated from 4"),
        ('-camera:"Canon EOS" rating:0', "not camera has “Canon EOS” and rated 0"),
        ("folder:a,b like:c.jpg", "folder has “a,b” and like c.jpg"),
        ("cat|dog", "cat or dog"),
        ("cat | dog sea", "(cat or dog) and sea"),
        ("cats or dogs", "cat or dog"),
        ("cat/dog", "cat or dog"),
        ("Pets|dog", "dog"),
        ("sea (cat OR dog)", "sea and (cat or dog)"),
        ("cat AND dog", "cat and dog"),
        ("cats and dogs", "cat and dog"),
        ("+cat & tag:dog", "cat and dog"),
        ("photos of dogs from 2019", "dog and taken 2019"),
        ("camera:canon 5d 2019", "camera has “canon 5d” and taken 2019"),
        ("camera:canon|nikon", "camera has “canon” or camera has “nikon”"),
        ("date:2019|rating:5", "taken 2019 or rated 5"),
        ("2019 or 2021", "taken 2019 or taken 2021"),
        ("IMG_0042.JPG", "title, caption or file name has “IMG_0042.JPG”"),
        ("no person", "not person"),
        ("dog without cats or people", "dog and not cat and not person"),
        ("dog without cats, boats and people", "dog and not cat and not boat and not person"),
        ("dog without cat, sea", "dog and not cat and sea"),
        ("dog NOT (cat OR person) sea", "dog and not cat and not person and sea"),
        ("dog -cat|person", "dog and not cat and not person"),
        ("cat OR NOT dog", "cat or not dog"),
        ("dog not in 2019", "dog and not taken 2019"),
        ("dog -", "dog"),
        (
            "no cat no dog no sea no bus no boat",
            "not cat and not dog and not sea and not bus and not boat",
        ),
        ("-dog -cat", "not dog and not cat"),
    ],
)
def test_words_and_filters(read, text, understood):
    assert str(read(text)) == understood


@pytest.mark.parametrize(
    "exclusion",
    [
        *("NOT person", "not person", "AND NOT person", "but not a person", "with no people"),
        *("without person", "Without any people.", "no person", "except people", "ohne person"),
        *(
            "- person",
            "– person",
            "–person",
            "!person",
            "! person",
            "-people",
            "with nobody",
            '- "person"',
        ),
    ],
)
def test_exclusions(exclusion):
    query = parse_query(f"dog {exclusion}", WORDS)
    assert str(query) == "dog and not person"
    assert query.excluded == ["not person"]


@pytest.mark.parametrize(
    ("word", "forms"),
    [
        ("dog", ["dogs", "dog.", "Dog!", "dog?", "'dog'", "#dog", "(dog)", "dog’s", "a dog"]),
        ("Polar bear", ["polar bears", "polar-bear", "polar_bears", "polarbear"]),
        ("hot dog", ["hotdogs", "hot dogs"]),
        ("bus", ["buses"]),
        ("knife", ["knives"]),
        ("puppy", ["puppies"]),
        ("person", ["people", "persons"]),
        ("skis", ["ski"]),
        ("café", ["cafe", "cafés"]),
        ("boat", ["ships"]),
    ],
)
def test_other_forms_of_a_word(word, forms):
    assert {str(parse_query(form, WORDS)) for form in forms} == {word}


@pytest.mark.parametrize(
    ("understood", "forms"),
    [
        ("taken 2019", ["year:2019", "Year: 2019", "in 2019", "taken in 2019.", "date=2019"]),
        ("taken 2019-06", ["2019-06", "2019/6", "06/2019", "June 2019", "month:2019-06"]),
        ("taken 2019-06-30", ["2019-06-30", "30.6.2019", "30 Jun 2019", "on June 30, 2019"]),
        ("taken up to 2018", ["before:2019", "before 2019", "date:<2019", "until 2018", "..2018"]),
        ("taken up to 2018-12", ["before:2019-01"]),
        ("taken from 2020", ["after:2019", "since 2020", "year>=2020", ">2019", "2020.."]),
        ("taken from 2019-03-01", ["after:2019-02-28"]),
        ("taken from 2018 to 2019", ["2018-2019", "2018..2019", "year:2018-2019", "2018 - 2019"]),
        ("taken from 2018 to 2019", ["from 2018 to 2019", "between 2018 and 2019", "2018–2019"]),
        ("taken from 1990 to 1999", ["date:1990s", "1990s"]),
        (f"taken {date.today().year - 1}", ["last year"]),
        ("rated 5", ["stars:5", "5 stars", "★★★★★", "rating:*****"]),
        ("rated from 4", ["stars:4+", "rating:>=4", "rating>3", "4+ stars"]),
        ("rated from 3 to 5", ["stars:3-5"]),
        ("rated -1", ["rating:-1", "rating:rejected"]),
        ("folder has “Rome”", ["path:Rome", "album:Rome"]),
    ],
)
def test_other_forms_of_a_filter(understood, forms):
    assert {str(parse_query(form, WORDS)) for form in forms} == {understood}


@pytest.mark.parametrize(
    ("text", "understood"),
    [
        ("Kuh", "text “Kuh”"),
        ("red boat", "text “red boat” using your keyword boat"),
        ("red, boat", "text “red” and boat"),
        ("a man, a fox, sea", "text “a man, a fox” and sea"),
        ('"2019"', "text “2019”"),
        ('"red boat" sea', "text “red boat” and sea"),
        ("a fox or a hen OR sea date:2019", "(text “a fox or a hen” or sea) and taken 2019"),
        ("sea -fog", "sea and not text “fog”"),
        ('"baot"', "text “baot”"),
        ("note: 3 < 4 - really", "text “note: 3 < 4 - really”"),
        ("two dogs on a boat.", "text “two dogs on a boat.” using your keyword boat"),
        ("black and white", "text “black and white”"),
        ("cat or tiger", "cat or text “tiger”"),
        ("fox|hen", "text “fox” or text “hen”"),
        ("dog - leash", "dog and not text “leash”"),
        ("beach without red cars", "text “beach” and not text “red cars”"),
        ("a man with no hat riding a bike", "text “a man riding a bike” and not text “hat”"),
        ("a lake with no fog and a hut", "text “a lake and a hut” and not text “fog”"),
        ("a no parking sign", "text “a no parking sign”"),
        ("cachorro no parque", "text “cachorro no parque”"),
        ("a kitchen of the 1950s", "text “a kitchen of the 1950s”"),
        ('"dog without person"', "text “dog without person”"),
        ("elephantry", "text “elephantry”"),
        ("a no dogs sign", "text “a no dogs sign”"),
        ("toys - a dog", "text “toys - a dog” using your keyword dog"),
        ("A FOX AND A HEN ON A HILL", "text “A FOX AND A HEN ON A HILL”"),
        ("the new hut was built today", "text “the new hut was built today”"),
        ("a farm with hens, dogs and cats", "text “a farm with hens, dogs and cats”"),
        (
            "a hut whose roof has not been put on it yet",
            "text “a hut whose roof has not been put on it yet”",
        ),
        (
            "a hut on a green hill under a blue sky without people",
            "text “a hut on a green hill under a blue sky” and not person",
        ),
        ("photo", "text “photo”"),
    ],
)
def test_free_text(text, understood):
    assert str(with_language(text)) == understood


@pytest.mark.parametrize(
    ("text", "understood", "hint"),
    [
        ("dgo", "dog", "Took “dgo” for dog."),
        ("dpg", "dog", "Took “dpg” for dog."),
        ("hors", "horse", "Took “hors” for horse."),
        ("Elefant", "elephant", "Took “Elefant” for elephant."),
        ("sea baot", "sea and boat", "Took “baot” for boat."),
        ("sea -dgo", "sea and not dog", "Took “dgo” for dog."),
        ("a wet dgo", "text “a wet dog” using your keyword dog", "Took “dgo” for dog."),
        ("coat", "text “coat”", "For coat, did you mean boat or cat?"),
        ("iso:100", "text “iso:100”", "iso:100 is no filter"),
        ("2019-45", "text “2019-45”", "2019-45 is no filter"),
        ("03/06/2019", "text “03/06/2019”", "date:2019-06-30"),
        ("beach no fog", "text “beach no fog”", "excludes nothing"),
        ("(cat sea) OR dog", "cat and (sea or dog)", "Brackets group only alternatives"),
    ],
)
def test_a_doubtful_reading_gets_a_hint(text, understood, hint):
    query = with_language(text)
    assert str(query) == understood
    assert hint in " ".join(query.hints)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("sea baer", "unknown word 'baer'; the nearest known: bear"), ("iso:100", "is no filter")],
)
def test_without_language_an_unknown_word_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_query(text, WORDS)


def test_any_jumble_is_read_or_refused_in_words():
    pieces = [*' -|(),."!:/+…', *" " * 9, "dog", "cats", "fox", "OR", "NOT", "no", "or", "a", "and"]
    pieces += ["without", "date:", "tag:", "camera:", "stars:", "2019", "06", "before", "5", ">"]
    rng, n_read = random.Random(0), 0
    for _ in range(2000):
        with suppress(InputError):
            n_read += bool(str(with_language("".join(rng.choices(pieces, k=rng.randint(1, 9))))))
    assert n_read > 1000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sea " * 1000, "longer than"),
        ("OR sea", "both sides"),
        ("sea OR", "both sides"),
        ("sea OR OR boat", "both sides"),
        ("date:soon", "date:soon: give a year"),
        ("date:2019-13", "give a year"),
        ("date:2020..2019", "give a year"),
        ("date:..", "give a year"),
        ("rating:9", "give stars"),
        ("camera:", "right after its colon"),
        ("before:soon", "before:soon: give a year"),
        ("date:03/06/2019", "give a year"),
        ("dog NOT", "NOT needs something after it"),
        ("cat|", "both sides"),
        (" OR ".join("abcdefghij"), "up to 8"),
    ],
)
def test_what_cannot_be_read(text, cause):
    with pytest.raises(InputError, match=cause):
        with_language(text)
