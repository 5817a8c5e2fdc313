"""One photo's files through exports, also after other programs have rewritten them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from lxml import etree
from PIL import Image

import harness
from annotate_dask.images.identity import picture_id
from annotate_dask.keywords import last_name, levels, names_in
from annotate_dask.metadata.embedded import embedded_metadata
from annotate_dask.metadata.keyword_fields import CATEGORIES, DIGIKAM, FLAT, LIGHTROOM
from annotate_dask.metadata.merge import Offer
from annotate_dask.metadata.write_into_photo import embed
from annotate_dask.metadata.xmp import Packet
from one_photo import OnePhoto
from photo_files import acdsee, bag, dng, exiftool, read_tags, write_tags, xmp

DOG = {"suggested": ["Animals", "Animals|Dog", "sky"]}
TITLE = "<dc:title><rdf:Alt><rdf:li xml:lang='x-default'>Home</rdf:li></rdf:Alt></dc:title>"


def without(*texts):
    return lambda old: [text for text in old if text not in texts]


def canonical(data):
    root = etree.fromstring(data, etree.XMLParser(remove_blank_text=True))
    return etree.canonicalize(root.getroottree(), with_comments=True, strip_text=True)


def test_suggestions_go_under_our_branch_beside_the_files_own_keywords(tmp_path):
    photo = OnePhoto(tmp_path)
    photo.sidecar.write_bytes(xmp(bag("dc:subject", "Sky"), bag("digiKam:TagsList", "Sky")))
    (outcome,) = photo.export(**DOG)
    assert photo.packet[FLAT] == ["Sky", "Animals", "Dog"]
    assert photo.packet[LIGHTROOM] == ["Sky", "annotate-dask|Animals|Dog"]
    assert photo.packet[DIGIKAM] == ["Sky", "annotate-dask/Animals/Dog"]
    assert (outcome.added, outcome.removed) == (["Animals|Dog"], [])


def test_a_photo_with_nothing_to_add_gets_no_sidecar(tmp_path):
    photo = OnePhoto(tmp_path, bag("dc:subject", "Sky"))
    assert photo.export(suggested=["sky"]) == []
    photo.export(**DOG)
    assert [outcome.action for outcome in photo.export()] == ["deleted"]


def test_a_new_sidecar_has_the_whole_packet_and_follows_it(tmp_path):
    photo = OnePhoto(tmp_path, TITLE, bag("dc:subject", "Granny", "cat"))
    photo.export(**DOG)
    tags = read_tags(photo.sidecar).popitem()[1]
    assert (tags["Title"], tags["Rating"], tags["Exposure2012"]) == (["Home"], [4], ["+0.35"])
    write_tags({photo.image: ["-xmp:rating=2", "-xmp:subject-=cat"]})
    assert photo.learned == {"Granny"}
    photo.export(**DOG)
    tags = read_tags(photo.sidecar).popitem()[1]
    assert (tags["Rating"], "cat" in tags["Subject"]) == ([2], False)


def test_a_sidecar_keeps_what_a_stripped_photo_has_lost(tmp_path):
    photo = OnePhoto(tmp_path, TITLE, bag("dc:subject", "Granny"))
    photo.export(**DOG)
    photo.save(b"")
    for step in (photo.export, photo.remove):
        assert photo.learned == {"Granny"}
        step()
    assert photo.packet[FLAT] == ["Granny"]
    assert b"Home" in photo.sidecar.read_bytes()


def test_another_programs_sidecar_gets_the_photos_keywords(tmp_path):
    photo = OnePhoto(tmp_path, bag("dc:subject", "Granny"))
    photo.sidecar.write_bytes(xmp())
    photo.export(**DOG)
    assert "Granny" in set(photo.packet[FLAT]) & set(photo.packet[LIGHTROOM])
    photo.remove()
    assert canonical(photo.sidecar.read_bytes()) == canonical(xmp())


def test_a_second_sidecar_starts_from_the_first_and_outlives_it(tmp_path):
    photo = OnePhoto(tmp_path, bag("dc:subject", "cat"))
    (short := tmp_path / "a.xmp").write_bytes(xmp(TITLE, bag("dc:subject", "lake")))
    photo.export(naming="long", **DOG)
    short.unlink()
    photo.export(**DOG)
    assert photo.learned == {"lake"}
    assert b"Home" in photo.sidecar.read_bytes()


def test_a_sidecar_written_over_the_photo_takes_nothing_from_the_person(tmp_path):
    photo = OnePhoto(tmp_path, bag("lr:hierarchicalSubject", "Animals|Cat"))
    photo.export(**DOG)
    photo.save(photo.sidecar.read_bytes())
    for step in (lambda: photo.export(**DOG), lambda: photo.remove(embeds=True)):
        assert photo.learned == {"Animals|Cat"}
        step()
    assert read_tags(photo.image).popitem()[1]["HierarchicalSubject"] == ["Animals|Cat"]


@pytest.mark.parametrize("field", ["dc:subject", "digiKam:TagsList"])
def test_a_sidecar_stands_for_a_photo_that_is_not_newer(tmp_path, field):
    photo = OnePhoto(tmp_path, bag("dc:subject", "cat", "lake"))
    stale = [bag("dc:subject", "cat", "lake")] if field != "dc:subject" else []
    photo.sidecar.write_bytes(xmp(*stale, bag(field, "dog", "lake")))
    for step in (lambda: photo.export(suggested=["cat", "sky"]), photo.remove, photo.age_sidecar):
        assert photo.learned == {"dog", "lake"}
        step()
    # Our own writing does not make the sidecar the newer one.
    for step in (lambda: photo.export(**DOG), photo.remove, photo.export):
        assert photo.learned == {"cat", "dog", "lake"}
        step()


def test_dates_in_the_metadata_count_before_those_of_the_files(tmp_path):
    def dated(year):
        return f"<xmp:MetadataDate>{year}-01-01T10:00:00+01:00</xmp:MetadataDate>"

    photo = OnePhoto(tmp_path, dated(2021), bag("dc:subject", "cat"))
    photo.sidecar.write_bytes(xmp(dated(2020), bag("dc:subject", "dog")))
    assert photo.learned == {"cat", "dog"}
    photo.sidecar.write_bytes(xmp(dated(2022), bag("dc:subject", "dog")))
    photo.age_sidecar()
    assert photo.learned == {"dog"}


def test_a_suggestion_that_a_person_adopts_is_theirs(tmp_path):
    photo = OnePhoto(tmp_path)
    photo.export(**DOG)
    photo.edit(nested=lambda old: [*old, "Animals|Dog"], flat=lambda old: [*old, "sky"])
    for step in (lambda: photo.export(**DOG), photo.remove):
        step()
        assert photo.learned == {"Animals|Dog", "sky"}
    assert photo.packet[FLAT] == ["Animals", "Dog", "sky"]


@pytest.mark.parametrize(
    "change",
    [
        {"nested": without("annotate-dask|sky")},
        {"flat": without("sky")},
        {"tags": lambda _: ["annotate-dask/Animals/Dog"]},
    ],
)
def test_a_suggestion_that_a_person_deletes_stays_away_until_that_is_forgotten(tmp_path, change):
    photo = OnePhoto(tmp_path)
    photo.export(**DOG)
    photo.edit(**change)
    for _ in range(2):
        photo.export(**DOG)
        assert (photo.packet[FLAT], photo.learned) == (["Animals", "Dog"], set())
        photo.remove()
    photo.remove(heed_refusals=False)
    assert not photo.sidecar.exists()


def test_a_refusal_in_the_photo_counts_and_its_older_echoes_go(tmp_path):
    photo = OnePhoto(tmp_path)
    write_tags({photo.image: ["-iptc:keywords=Animals", "-xpkeywords=café"]})
    photo.export(embeds=True, suggested=["Animals|Dog", "sky", "Küste"])
    echoes = [f"-iptc:keywords+={word}" for word in ("Dog", "Küste", "annotate-dask")]
    refusal = ["-hierarchicalsubject-=annotate-dask|sky", "-subject-=sky"]
    write_tags({photo.image: [*echoes, "-xpkeywords=café;Dog", *refusal]})
    photo.export(**DOG)
    assert "sky" not in photo.packet[FLAT]
    for _ in range(2):
        assert photo.learned == {"Animals", "café"}
        photo.remove(embeds=True)
    assert embedded_metadata(photo.image.read_bytes())[1:4] == ((b"Animals",), False, "café")


def test_our_branch_leaves_every_field_that_digikam_fills(tmp_path):
    photo = OnePhoto(tmp_path)
    own = '<Category Assigned="1">lake</Category>'
    ours = '<Category Assigned="0">annotate-dask<Category Assigned="1">sky</Category></Category>'
    photo.save(xmp(acdsee(f"<Categories>{ours}{own}</Categories>"), bag("dc:subject", "sky")))
    assert photo.learned == {"lake"}
    photo.remove(embeds=True)
    left = Packet(embedded_metadata(photo.image.read_bytes()).xmp[0])
    assert (left[CATEGORIES], left[FLAT]) == ([f"<Categories>{own}</Categories>"], [])


@pytest.mark.parametrize("ours_first", [False, True])
def test_digikam_mixes_our_branch_with_the_persons_in_acdsees_tree(tmp_path, ours_first):
    photo = OnePhoto(tmp_path)
    leaves = '<Category Assigned="1">Sand</Category><Category Assigned="1">Tree</Category>'
    nature = f'<Category Assigned="0">Nature{leaves}</Category>'
    branch = '<Category Assigned="0">annotate-dask{}</Category>'.format
    tree = branch(nature) if ours_first else nature + branch("")
    paths = bag("mediapro:CatalogSets", "Nature|Sand", "annotate-dask|Nature|Tree")
    photo.save(
        xmp(acdsee(f"<Categories>{tree}</Categories>"), paths, bag("dc:subject", "Sand", "Tree"))
    )
    assert photo.learned == {"Nature|Sand"}
    photo.remove(embeds=True)
    (left,) = Packet(embedded_metadata(photo.image.read_bytes()).xmp[0])[CATEGORIES]
    assert [word in left for word in ("Sand", "Tree", "annotate-dask")] == [True, False, False]
    assert photo.learned == {"Nature|Sand"}


def test_no_program_can_split_a_suggestion(tmp_path):
    photo = OnePhoto(tmp_path)
    (outcome,) = photo.export(suggested=["Paris, France", "a;b"])
    assert outcome.added == ["Paris, France", "a;b"]
    assert not {",", ";"} & set("".join([*photo.packet[LIGHTROOM], *photo.packet[FLAT]]))
    photo.edit(nested=lambda old: old[1:])
    assert photo.export(suggested=["Paris, France", "a;b"])[0].added == []


def test_a_confirmed_word_is_plain_but_no_list_and_outlasts_removal(tmp_path):
    photo = OnePhoto(tmp_path)
    photo.export(confirmed=["s|Animals|Cat"], **DOG)
    photo.store = "other"
    for step in (photo.remove, photo.export):
        step()
        assert (photo.entry.keywords, photo.entry.confirmed) == ((), ("Animals|Cat",))
        assert photo.packet[LIGHTROOM] == ["Animals|Cat"]
    photo.store = "s"
    photo.export()
    assert not photo.sidecar.exists()


def test_listed_words_follow_their_table_and_are_a_persons_to_another_store(tmp_path):
    photo = OnePhoto(tmp_path)
    photo.export(listed=["baot"])
    photo.export(listed=["boat"])
    assert (photo.packet[FLAT], photo.learned) == (["boat"], set())
    photo.store = "other"
    for step in (lambda: photo.export(**DOG), photo.remove):
        step()
        assert photo.learned == {"boat"}


def first_form(*, created, flat, nested, fields=()):
    """A sidecar as the first release wrote it, for which all that it added was its own."""
    marks = bag("a:AddedSubject", *flat), bag("a:AddedHierarchicalSubject", *nested)
    data = xmp(
        bag("dc:subject", *flat),
        bag("lr:hierarchicalSubject", *nested),
        *marks,
        bag("a:Created", *["True"] * created),
        *fields,
    )
    plain = b'xmp:Rating="4" crs:Exposure2012="+0.35"'
    return data.replace(plain, b'xmlns:a="urn:annotate-dask:xmp:1/"')


@pytest.mark.parametrize(
    "fields", [[], [bag("digiKam:TagsList", "Animals/Cat", "annotate-dask/sky")]]
)
def test_a_sidecar_of_the_first_form_is_mended(tmp_path, fields):
    photo = OnePhoto(tmp_path, TITLE, bag("lr:hierarchicalSubject", "Animals|Cat"))
    flat, nested = ["Animals", "Cat", "sky"], ["Animals|Cat", "annotate-dask|sky"]
    photo.sidecar.write_bytes(first_form(created=True, flat=flat, nested=nested, fields=fields))
    assert photo.learned == {"Animals|Cat"}
    photo.export(suggested=["sky"])
    tags = read_tags(photo.sidecar).popitem()[1]
    assert (tags["Title"], tags["Rating"], tags["HierarchicalSubject"]) == (["Home"], [4], nested)
    assert [outcome.action for outcome in photo.export(suggested=["sky"])] == ["unchanged"]


def test_keywords_that_only_a_packet_of_the_first_form_has_left_are_read(tmp_path):
    photo = OnePhoto(tmp_path)
    nested = ["Animals|Cat", "annotate-dask|sky"]
    photo.save(first_form(created=True, flat=["Animals", "Cat", "sky"], nested=nested))
    assert photo.learned == {"Animals|Cat"}


def test_what_darktable_split_off_an_earlier_suggestion_is_not_learned(tmp_path):
    photo = OnePhoto(tmp_path)
    flat, nested = ["Paris, France"], ["annotate-dask|Paris, France"]
    photo.sidecar.write_bytes(first_form(created=True, flat=flat, nested=nested))
    photo.edit(
        nested=lambda _: ["annotate-dask|Paris", " France"],
        flat=lambda _: ["annotate-dask", "Paris", " France"],
    )
    for step in (lambda: photo.export(suggested=flat), photo.remove, photo.export):
        assert photo.learned == set()
        step()


@pytest.mark.parametrize(
    "suffix", harness.some(["jpg", "png", "tif", "webp", "heic", "avif", "dng", "gif"], 2)
)
def test_embedding_changes_only_our_keywords_and_keeps_a_backup(tmp_path, suffix):
    photo = OnePhoto(tmp_path, name="-a b.jpg")
    pixels = Image.open(photo.image).copy()
    photo.image.unlink()
    photo.image = photo.image.with_suffix(f".{suffix}")
    if suffix == "dng":
        pytest.importorskip("rawpy")
        photo.image.write_bytes(dng(np.array(pixels)))
    elif suffix == "heic":
        shutil.copy(Path(__file__).parents[1] / "images/data/turned.heic", photo.image)
    else:
        pixels.save(photo.image)
    write_tags({photo.image: ["-xmp:subject=Granny", "-xmp:rating=5", "-xmp:title=Home"]})
    original, before = photo.image.read_bytes(), read_tags(photo.image)
    for word in ("-execute", "空 & $x", "007"):
        photo.export(embeds=True, suggested=[word])
        tags = Packet(embedded_metadata(photo.image.read_bytes()).xmp[0])
        assert tags[LIGHTROOM] == ["Granny", f"annotate-dask|{word}"]
        assert (tags[FLAT], photo.learned) == (["Granny", word], {"Granny"})
    assert {outcome.action for outcome in photo.export(embeds=True, suggested=[word])} == {
        "unchanged"
    }
    assert picture_id(photo.image.read_bytes()) == picture_id(original)
    photo.remove(embeds=True)
    assert read_tags(photo.image) == before
    others = [path for path in tmp_path.iterdir() if path != photo.image]
    assert [(p.name, p.read_bytes()) for p in others] == [
        (f"{photo.image.name}_original", original)
    ]


@pytest.mark.parametrize(
    ("mischief", "reason"),
    [(["-orientation#=6"], "changed its picture"), (["-xmp:title="], "lost its field title")],
)
def test_a_result_that_differs_in_more_than_keywords_is_refused(
    tmp_path, monkeypatch, mischief, reason
):
    def run_and_change(*arguments, cwd, **options):
        monkeypatch.undo()
        done = subprocess.run(*arguments, cwd=cwd, **options)
        exiftool(*mischief, cwd / "edited/0")
        return done

    photo = OnePhoto(tmp_path, TITLE)
    before = photo.image.read_bytes()
    monkeypatch.setattr(subprocess, "run", run_and_change)
    (outcome,) = embed([(photo.files, Offer(["sky"]))], dry_run=False)
    assert reason in outcome.reason
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


names = st.sampled_from(["sky", "Sky", "Dog", "café", "空", "R&B <3", "]]>", "=1", "open sea"])
keywords = st.lists(st.lists(names, min_size=1, max_size=3).map("|".join), max_size=3)
offers = st.fixed_dictionaries(
    {
        "suggested": keywords,
        "confirmed": keywords.map(lambda some: [f"s|{keyword}" for keyword in some]),
        "listed": keywords,
    }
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
seeded = settings(
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@seeded
@given(original=st.none() | sidecars, first=offers, second=offers)
def test_exports_replace_each_other_and_leave_the_rest(tmp_path, original, first, second):
    photo = OnePhoto(tmp_path)
    photo.sidecar.write_bytes(original) if original else photo.sidecar.unlink(missing_ok=True)
    own = names_in(photo.learned)
    for offer in (first, second):
        photo.export(**offer)
        assert names_in(photo.learned) in (own, set() if offer["confirmed"] else own)
    assert {outcome.action for outcome in photo.export(**second)} <= {"unchanged"}
    shown = own | names_in(photo.packet[LIGHTROOM] if photo.sidecar.exists() else ())
    assert {last_name(keyword) for some in second.values() for keyword in some} <= shown

    photo.export(**second | {"confirmed": ()})
    photo.remove()
    restored = canonical(photo.sidecar.read_bytes()) if photo.sidecar.exists() else None
    assert restored == (original and canonical(original))


@seeded
@given(original=sidecars, suggested=keywords.filter(bool))
def test_suggestions_are_never_read_back_whoever_rewrites_the_file(tmp_path, original, suggested):
    photo = OnePhoto(tmp_path)
    photo.sidecar.write_bytes(original)
    own = names_in(photo.learned)
    photo.export(suggested=suggested)
    if photo.sidecar.read_bytes() != original:
        # As Lightroom exports: no records, and every level also as a flat keyword.
        nested, tags = photo.packet[LIGHTROOM], photo.packet[DIGIKAM]
        flat = dict.fromkeys(name for keyword in nested for name in levels(keyword))
        fields = {"dc:subject": flat, "lr:hierarchicalSubject": nested, "digiKam:TagsList": tags}
        photo.sidecar.write_bytes(xmp(*(bag(name, *items) for name, items in fields.items())))
        assert names_in(photo.learned) == own
        photo.remove()
        assert names_in(photo.learned) == own


def test_an_emptied_sidecar_still_hides_the_echoes_that_digikam_left_in_the_photo(tmp_path):
    photo = OnePhoto(tmp_path)
    fields = ["-tagslist=annotate-dask/sky", "-subject=sky", "-rating=2"]
    write_tags({photo.image: [*fields, "-iptc:keywords=sky"]})
    exiftool("-o", photo.sidecar, *fields)
    for _ in range(2):
        photo.remove()
        assert (photo.packet[DIGIKAM], photo.learned) == (["annotate-dask"], set())
    photo.remove(embeds=True)
    assert (photo.packet[DIGIKAM], photo.learned) == ([], set())


def rate(path):
    """Another program's edit, after which the packet is no longer as we left it."""
    write_tags({path: ["-xmp:rating=1"]})


@pytest.mark.parametrize("other_sidecar", [None, xmp()], ids=["ours", "another program's"])
def test_a_keyword_replaced_in_the_photo_leaves_an_edited_sidecar(tmp_path, other_sidecar):
    photo = OnePhoto(tmp_path, bag("lr:hierarchicalSubject", "Vehicles|car", "lake"))
    if other_sidecar:
        photo.sidecar.write_bytes(other_sidecar)
    photo.export(**DOG)
    rate(photo.sidecar)
    photo.export()
    photo.save(xmp(bag("lr:hierarchicalSubject", "van", "lake")))
    for step in (lambda: photo.export(**DOG), photo.remove):
        assert photo.learned == {"van", "lake"}
        step()
        assert not {"car", "vehicles"} & names_in([*photo.packet[FLAT], *photo.packet[LIGHTROOM]])


def test_a_keyword_deleted_in_the_first_sidecar_leaves_our_edited_second_one(tmp_path):
    photo = OnePhoto(tmp_path)
    (short := tmp_path / "a.xmp").write_bytes(xmp(bag("dc:subject", "car", "lake")))
    photo.export(naming="long", **DOG)
    rate(photo.sidecar)
    write_tags({short: ["-subject-=car", "-hierarchicalsubject-=car"]})
    photo.export(**DOG)
    assert photo.learned == {"lake"}
    short.unlink()
    photo.export(**DOG)
    assert photo.learned == {"lake"}


def test_an_edited_sidecar_keeps_what_a_stripped_photo_has_lost(tmp_path):
    photo = OnePhoto(tmp_path, bag("dc:subject", "Granny"))
    photo.export(**DOG)
    rate(photo.sidecar)
    photo.save(b"")
    photo.export(embeds=True, **DOG)
    rate(photo.image)
    photo.export(of_other_copies={"granny"}, **DOG)
    assert photo.learned == {"Granny"}


def test_what_a_person_wrote_in_a_sidecar_outlasts_the_same_word_in_the_photo(tmp_path):
    photo = OnePhoto(tmp_path, bag("dc:subject", "car"))
    photo.sidecar.write_bytes(xmp(bag("dc:subject", "car")))
    photo.export(**DOG)
    rate(photo.sidecar)
    photo.save(xmp(bag("dc:subject", "van")))
    photo.export(**DOG)
    assert "car" in photo.packet[FLAT]


def test_removal_keeps_the_evidence_that_the_last_keyword_was_deleted(tmp_path):
    photo = OnePhoto(tmp_path, bag("dc:subject", "car"), bag("lr:hierarchicalSubject", "car"))
    photo.export(**DOG)
    photo.edit(flat=without("car"), nested=without("car"))
    photo.remove()
    photo.export(**DOG)
    assert photo.learned == set()


def test_our_copies_leave_with_a_keyword_that_immich_deletes(tmp_path):
    photo = OnePhoto(tmp_path)
    photo.sidecar.write_bytes(xmp(bag("digiKam:TagsList", "Vehicles/car", "lake")))
    photo.export(suggested=["sky"])
    photo.edit(tags=without("Vehicles/car"))
    assert photo.learned == {"lake"}
    photo.export(suggested=["sky"])
    assert photo.packet[FLAT] == ["lake", "sky"]


def test_a_keyword_that_lightroom_deletes_is_not_read_from_digikams_other_fields(tmp_path):
    stale = bag("digiKam:TagsList", "car", "lake"), bag("mediapro:CatalogSets", "car", "lake")
    photo = OnePhoto(tmp_path, *stale, bag("dc:subject", "lake"))
    for _ in range(2):
        photo.export(embeds=True, suggested=["car"])
        assert photo.learned == {"lake"}


def test_a_keyword_that_another_copy_has_too_stays_where_a_person_wrote_it(tmp_path):
    photo = OnePhoto(tmp_path)
    photo.sidecar.write_bytes(xmp(bag("digiKam:TagsList", "car")))
    photo.export(**DOG)
    # digiKam saves the word in all its fields, two of which already have our copy.
    write_tags({photo.sidecar: ["-catalogsets=car"]})
    photo.export(of_other_copies={"car"}, **DOG)
    assert photo.learned == {"car"}


def test_a_parent_that_a_keyword_gets_in_the_photo_reaches_an_edited_sidecar(tmp_path):
    photo = OnePhoto(tmp_path, bag("dc:subject", "Granny"))
    photo.export(**DOG)
    rate(photo.sidecar)
    photo.save(xmp(bag("lr:hierarchicalSubject", "People|Granny")))
    photo.export(**DOG)
    assert "People|Granny" in photo.packet[LIGHTROOM]
