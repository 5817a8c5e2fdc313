"""Merging into one sidecar, also after other programs have rewritten it."""

from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from annotate_dask.export.merging import Offer, merge, withdraw
from annotate_dask.images.keywords import levels, names_in
from annotate_dask.images.metadata import Stated, sidecar_keywords
from annotate_dask.images.xmp import Packet
from annotate_dask.images.xmp_keywords import DIGIKAM, FLAT, LIGHTROOM, last_name
from photo_files import bag, xmp

DOG = Offer(suggested=["Animals", "Animals|Dog", "sky"])


def edited(data, **changes):
    packet = Packet(data)
    for name, change in changes.items():
        field = {"flat": FLAT, "nested": LIGHTROOM, "digikam": DIGIKAM}[name]
        packet[field] = change(packet[field])
    return packet.to_bytes()


def as_lightroom_exports(data):
    """Only the keywords, with every level also as a flat one."""
    nested = Packet(data)[LIGHTROOM]
    flat = dict.fromkeys(name for keyword in nested for name in levels(keyword))
    return xmp(bag("dc:subject", *flat), bag("lr:hierarchicalSubject", *nested))


def content(data):
    parser = etree.XMLParser(remove_blank_text=True)
    return etree.canonicalize(
        etree.fromstring(data, parser).getroottree(), with_comments=True, strip_text=True
    )


def test_suggestions_go_under_our_branch_beside_the_files_own_keywords():
    merged = merge(xmp(bag("dc:subject", "Sky"), bag("digiKam:TagsList", "Sky")), DOG)
    packet = Packet(merged.data)
    assert packet[FLAT] == ["Sky", "Animals", "Dog"]
    assert packet[LIGHTROOM] == ["Sky", "annotate-dask|Animals|Dog"]
    assert packet[DIGIKAM] == ["Sky", "annotate-dask/Animals/Dog"]
    assert (merged.added, merged.removed) == (["Animals|Dog"], [])


def test_a_suggestion_that_a_person_adopts_is_theirs():
    data = merge(None, DOG).data
    in_hierarchy = edited(data, nested=lambda old: [*old, "Animals|Dog"])
    added_again = edited(data, flat=lambda old: [*old, "sky"])
    assert sidecar_keywords(merge(in_hierarchy, DOG).data).keywords == ("Animals|Dog",)
    assert Packet(withdraw(in_hierarchy).data)[FLAT] == ["Animals", "Dog"]
    assert sidecar_keywords(merge(added_again, DOG).data).keywords == ("sky",)


def test_a_suggestion_that_a_person_deletes_stays_away():
    data = edited(merge(None, DOG).data, nested=lambda old: old[:1], flat=lambda old: old[:2])
    for _ in range(2):
        data, _, _, declined = merge(data, DOG)
        assert (Packet(data)[FLAT], declined) == (["Animals", "Dog"], 1)
    assert withdraw(data).data is None


def test_a_confirmed_word_is_plain_but_no_list_and_outlasts_removal():
    data = merge(None, DOG._replace(confirmed=["s|Animals|Cat"], store="s")).data
    assert "Animals|Cat" in Packet(data)[LIGHTROOM]
    for kept in (withdraw(data).data, merge(data, Offer(store="other")).data):
        assert sidecar_keywords(kept) == Stated((), ("s|Animals|Cat",))
        assert Packet(kept)[FLAT] == ["Animals", "Cat"]
    assert merge(data, Offer(store="s")).data is None
    assert merge(data, Offer(rejected=["cat"], store="other")).data is None


def test_our_sidecar_stays_with_the_images_keywords_once_others_have_written_in_it():
    data = merge(None, DOG._replace(carried=["sea"])).data
    rated = data.replace(b'rdf:about=""', b'rdf:about="" xmlns:a="urn:a/" a:Rating="5"')
    assert withdraw(data).data is None
    assert Packet(withdraw(rated).data)[FLAT] == ["sea"]


names = st.sampled_from(["sky", "Sky", "Dog", "café", "空", "R&B <3", "]]>", "=1", "open sea"])
keywords = st.lists(st.lists(names, min_size=1, max_size=3).map("|".join), max_size=3)
offers = st.builds(
    Offer,
    suggested=keywords,
    confirmed=keywords.map(lambda some: [f"s|{keyword}" for keyword in some]),
    listed=keywords,
    carried=keywords,
    store=st.just("s"),
)
sidecars = st.builds(
    lambda flat, nested, digikam: xmp(
        "<!-- kept --><crs:Look><rdf:Description crs:Name='Vivid'/></crs:Look>",
        bag("dc:subject", *flat),
        bag("lr:hierarchicalSubject", *nested),
        bag("digiKam:TagsList", *(keyword.replace("|", "/") for keyword in digikam)),
    ),
    st.lists(names, max_size=3),
    keywords,
    keywords,
)
seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@seeded
@given(original=st.none() | sidecars, first=offers, second=offers)
def test_exports_replace_each_other_and_leave_the_rest(original, first, second):
    own = sidecar_keywords(original or b"").keywords
    once = merge(original, first).data
    twice = merge(once, second).data
    assert sidecar_keywords(once or b"").keywords == sidecar_keywords(twice or b"").keywords == own
    assert merge(twice, second) == (twice, [], [], 0)
    direct = merge(original, second).data
    for field in (FLAT, LIGHTROOM, DIGIKAM):
        assert sorted(Packet(twice or b"")[field]) == sorted(Packet(direct or b"")[field])
    shown = names_in(Packet(twice or b"")[LIGHTROOM]) | names_in(own)
    assert set(map(last_name, [*second.confirmed, *second.listed])) <= shown
    assert set(map(last_name, second.suggested)) <= shown | names_in(second.carried)

    unconfirmed = merge(twice, second._replace(confirmed=())).data
    restored = unconfirmed and withdraw(unconfirmed).data
    assert (restored and content(restored)) == (original and content(original))


@seeded
@given(original=sidecars, suggested=keywords.filter(bool))
def test_suggestions_are_never_read_back_whoever_rewrites_the_file(original, suggested):
    own = names_in(sidecar_keywords(original).keywords)
    data = merge(original, Offer(suggested)).data
    if data != original:
        flat = Packet(as_lightroom_exports(data))[FLAT]
        for rewritten in (as_lightroom_exports(data), edited(data, flat=lambda _: flat)):
            assert names_in(sidecar_keywords(rewritten).keywords) == own
            assert names_in(sidecar_keywords(withdraw(rewritten).data).keywords) == own
