import pytest

from annotate_dask.errors import InputError
from annotate_dask.keywords import normalise
from annotate_dask.labels.vocabulary import Vocabulary
from annotate_dask.labels.word_list import WordList
from annotate_dask.search.query import parse_query
from annotate_dask.settings import Settings

NAMES = ["bear", "polar", "Polar bear", "café", "-5 °C", "sea", "boat", "date:night"]
WORDS = WordList(NAMES, list(map(normalise, NAMES)), Vocabulary({}, {}, {}, Settings.parse({})))


def with_language(text):
    return parse_query(text, WORDS, lambda typed: typed != "baot")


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
    ],
)
def test_words_and_filters(read, text, understood):
    assert str(read(text)) == understood


@pytest.mark.parametrize(
    ("text", "understood"),
    [
        ("Kuh", "text “Kuh”"),
        ("red boat", "text “red boat” with boat"),
        ("red, boat", "text “red” and boat"),
        ("a man, a dog, sea", "text “a man, a dog” and sea"),
        ('"2019"', "text “2019”"),
        ('"red boat" sea', "text “red boat” and sea"),
        ("a dog or a cat OR sea date:2019", "(text “a dog or a cat” or sea) and taken 2019"),
        ("sea -fog", "sea and not text “fog”"),
        ('"baot"', "text “baot”"),
        ("note: 3 < 4 - really", "text “note: 3 < 4 - really”"),
    ],
)
def test_free_text(text, understood):
    assert str(with_language(text)) == understood


def test_a_near_miss_gets_its_hint():
    assert with_language("coat").hints == ["For coat, did you mean boat?"]
    with pytest.raises(InputError, match=r"unknown word 'baot'; the nearest known: boat.*quotes"):
        with_language("sea baot")
    with pytest.raises(InputError, match="unknown word 'baer'; the nearest known: bear"):
        parse_query("sea baer", WORDS)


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
        ("camera: Canon", "right after its colon"),
        (" OR ".join("abcdefghij"), "up to 8"),
    ],
)
def test_what_cannot_be_read(text, cause):
    with pytest.raises(InputError, match=cause):
        with_language(text)
