"""The routes that store and count people's shapes."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from browsing import ask

BOX = {"keyword": "Red roof", "box": [10, 20.5, 30, 40]}


@pytest.fixture
def picture(site):
    return ask(site, "pictures")[0]["picture"]


@pytest.fixture
def change(site, picture):
    def change(*changes, **more):
        url = f"{site.url}/api/pictures/{picture}/shapes"
        return httpx.post(url, json={"changes": changes, **more}, timeout=60)

    return change


def test_a_request_that_is_sent_twice_is_stored_once(site, picture, change):
    for _ in range(2):
        reply = change({"id": "a", "shape": BOX, "saw": None}, complete={"red ROOF": True})
        assert reply.status_code == 200
    assert reply.json() == ask(site, f"pictures/{picture}/shapes")
    (shape,) = reply.json()["shapes"]
    assert shape.items() >= BOX.items()
    assert reply.json()["complete"] == ["Red roof"]
    counted = ask(site, "shapes/count", word="RED roof", picture=picture)
    assert counted == {
        "keyword": "Red roof",
        "shapes": 1,
        "pictures": 1,
        "by_picture": {picture: 1},
    }
    assert "Red roof" in [word["keyword"] for word in ask(site, f"pictures/{picture}")["human"]]
    first, *others = ask(site, f"pictures/{picture}/regions")["boxes"]
    assert (first["keyword"], first["origin"]) == ("Red roof", "human")
    assert {box["origin"] for box in others} == {"suggested"}


def test_a_change_to_what_someone_else_has_moved_is_refused_whole(site, picture, change):
    moved = BOX | {"box": [50, 50, 30, 40]}
    change({"id": "a", "shape": moved})
    reply = change({"id": "b", "shape": BOX}, {"id": "a", "shape": None, "saw": BOX})
    assert reply.status_code == 409
    (shape,) = ask(site, f"pictures/{picture}/shapes")["shapes"]
    assert shape["box"] == moved["box"]


def test_each_kind_of_shape_can_be_deleted_and_brought_back(change):
    kinds = {
        "outline": {"box": [1, 2, 8, 6], "outline": [[1, 2, 9, 2, 5, 8]]},
        "mask": {"box": [4, 4, 3, 2], "runs": [0, 2, 2, 2], "is_crowd": True},
        "spot": {"box": [7, 8, 0, 0], "present": False},
    }
    drawn = [{"keyword": "sea", "kind": kind} | fields for kind, fields in kinds.items()]
    stored = change(*({"id": one["kind"], "shape": one} for one in drawn)).json()["shapes"]
    for shape, sent in zip(stored, drawn, strict=True):
        assert shape.items() >= sent.items()
    deleted = change(*({"id": one["id"], "shape": None, "saw": one} for one in stored))
    assert deleted.json()["shapes"] == []
    restored = change(*({"id": one["id"], "shape": one, "saw": None} for one in stored))
    assert restored.json()["shapes"] == stored


def test_bad_changes_get_one_line_and_store_nothing(site, picture, change):
    bad_shapes = {
        "needs some width": {"box": [1, 1, 0, 5]},
        "outside the picture": {"box": [5000, 1, 5, 5]},
        "box: Input should be less": {"box": [1, 1, 1e300, 5]},
        "box: Input should be a valid number": {"box": [1, 1, True, 5]},
        "control characters": {"keyword": "a\0"},
        "kind: ": {"kind": "circle"},
        "at least 3 corners": {"kind": "outline", "outline": [[1, 1, 2, 2]]},
        "runs that fill it": {"kind": "mask", "box": [1, 1, 2, 2], "runs": [1, 10**9]},
    }
    bad_changes = {cause: [{"id": "b", "shape": BOX | bad}] for cause, bad in bad_shapes.items()}
    bad_changes |= {
        "1 to 64 letters": [{"id": "../b", "shape": BOX}],
        "only once": [{"id": "a", "shape": None}],
        "at most 500": [{"id": str(n), "shape": BOX} for n in range(500)],
    }
    for cause, bad in bad_changes.items():
        reply = change({"id": "a", "shape": BOX}, *bad)
        assert reply.status_code in (400, 422), cause
        assert cause in reply.json()["detail"]
    assert ask(site, f"pictures/{picture}/shapes")["shapes"] == []
    assert "no picture" in ask(site, f"pictures/{'0' * 32}/shapes")["detail"]


def test_a_picture_can_be_read_while_a_new_word_comes_and_goes(site, picture, change):
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [change({"id": "a", "shape": s}) for s in [BOX, None] * 4])
        while not writing.done():
            httpx.get(f"{site.url}/api/pictures/{picture}", timeout=60).raise_for_status()
    assert all(reply.is_success for reply in writing.result())
