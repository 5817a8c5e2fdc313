"""The steps of docs/photo-libraries/round-trip.md, taken in the real programs.

`scripts/real-programs` runs them.
"""

import csv
import io
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

import harness
from annotate_app.cli import app
from annotate_dask.sources.listing import read_source
from real_programs.darktable import Darktable
from real_programs.desktop import Desktop, screen
from real_programs.digikam import SIDECAR, Digikam
from real_programs.library import BRANCH, FIRST_LATECOMER, KEYWORDS, N_PHOTOS, Photo, draw_photos

PROGRAMS = {
    "darktable": Darktable,
    "digikam": Digikam,
    "digikam_sidecars_only": partial(Digikam, writes_to=SIDECAR),
    "digikam_no_clean_up": partial(Digikam, forgets_on_reread=False),
}
#: Low enough for every word to be suggested somewhere.
PRECISION = "--precision=0.6"
PARIS = BRANCH + "Places|Paris‚ France"
PARENTS = {name for keyword in KEYWORDS.values() for name in keyword.split("|")[:-1]}


@pytest.fixture
def desktop(request):
    """Not in `tmp_path`, which no other user can enter. It is kept after a failure."""
    home, n_failed = Path(tempfile.mkdtemp(prefix="real-programs-")), request.session.testsfailed
    print(f"The photos, the catalogue and the program's log are in {home}")
    with screen() as display:
        yield Desktop(home, display)
    if request.session.testsfailed == n_failed:
        shutil.rmtree(home)


class Trip:
    """`photos` has what the person has written, and `refused` the suggestions taken off."""

    def __init__(self, desktop, program, options):
        self.desktop, self.program, self.options = desktop, program, options
        self.source, self.store = desktop.pictures, desktop.home / "store"
        self.photos, self.refused = {}, set()

    def take_photos(self, numbers):
        folder = self.desktop.pictures
        self.photos |= draw_photos(folder, numbers)
        self.desktop.hand_over(folder, *folder.iterdir())

    def run(self):
        """Learn, and check that the human keywords are the person's and no others."""
        harness.run(self.source, self.store)
        learned = self._words("human")
        written = self._persons_words(str)
        imported = self._persons_words(self.program.as_imported)
        assert learned - written - imported == set(), "these have turned human"
        assert (written & imported) - learned == set(), "these have not been learned"

    def export(self, *options):
        exported = self._export("xmp", "--sidecar-names=long", *self.options, *options)
        assert "Skipped" not in exported.output

    def read(self):
        """Have the program read the files, check what is the person's, and give the suggestions."""
        self.program.read_files()
        catalogue = self.program.catalogue()
        assert {name: photo.own_part for name, photo in catalogue.items()} == {
            name: Photo(set(map(self.program.as_imported, p.keywords)), p.rating, p.title)
            for name, p in self.photos.items()
        }
        return {(name, k) for name, photo in catalogue.items() for k in photo.suggestions}

    def check_arrival(self, shown):
        arrived = _words_of(shown)
        due = {(name, word) for name, word in self._words("suggested") if word not in PARENTS}
        assert due - _words_of(self.refused) - arrived == set(), "these have not arrived"
        assert shown & self.refused == set(), "these refusals have come back"

    def correct(self, added, refused):
        self.program.save(added, refused)
        self.refused |= refused
        for name, keyword in added:
            self.photos[name].keywords.add(keyword)

    def check_refusals_are_tempting(self):
        """If the model had dropped them all, their staying away would show nothing."""
        assert _words_of(self.refused) & self._words("suggested")

    def _persons_words(self, form):
        return {
            (name, word)
            for name, photo in self.photos.items()
            for keyword in photo.keywords
            for word in form(keyword).split("|")
        }

    def _words(self, origin):
        rows = csv.DictReader(io.StringIO(self._export("csv", PRECISION).stdout))
        return {(row["image"], row["keyword"]) for row in rows if row["origin"] == origin}

    def _export(self, name, *options):
        arguments = ["export", f"--store={self.store}", f"--format={name}", *options]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result


def _words_of(suggestions):
    return {(name, k.rpartition("|")[2].replace("‚", ",")) for name, k in suggestions}


def _corrections(shown):
    """A new keyword and an accepted suggestion, and refusals in each kind of file."""
    with_paris = sorted(name for name, keyword in shown if keyword == PARIS)
    assert len(with_paris) > 2, "one is to be refused in each kind of sidecar, and one left"
    raw = sorted(pair for pair in shown if pair[0].endswith(".dng"))
    refused = {(with_paris[0], PARIS), (with_paris[-1], PARIS), raw[0], raw[-1]}
    refused |= {pair for pair in shown if pair[0] == "012.jpg"}
    name, accepted = min(pair for pair in shown - refused if pair[0] == "009.jpg")
    added = {(name, accepted.removeprefix(BRANCH)), ("039.jpg", "Pets|Rex"), ("003.dng", "Holiday")}
    return added, refused


@pytest.mark.parametrize("options", [[], ["--embed"]], ids=["beside", "embed"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_round_trip(desktop, name, options):
    program = PROGRAMS[name](desktop)
    trip = Trip(desktop, program, options)
    trip.take_photos(range(1, FIRST_LATECOMER))
    assert trip.read() == set()
    program.save()
    trip.take_photos(range(FIRST_LATECOMER, N_PHOTOS + 1))

    trip.run()
    trip.export(PRECISION)
    trip.check_arrival(shown := trip.read())

    trip.correct(*_corrections(shown))
    trip.run()
    trip.check_refusals_are_tempting()
    trip.export(PRECISION)
    trip.check_arrival(trip.read())

    program.save()
    trip.export("--remove")
    left = trip.read()
    assert left == set() or not program.forgets_on_reread
    program.save()
    trip.run()


def _contents(*paths):
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "make", [partial(Darktable, writes_sidecars=False), Digikam], ids=["darktable", "digikam"]
)
def test_learning_from_the_catalogue(desktop, make):
    program = make(desktop)
    trip = Trip(desktop, program, [])
    trip.source = program.databases[0]
    trip.take_photos(range(1, FIRST_LATECOMER))
    as_taken = _contents(*desktop.pictures.iterdir())
    assert trip.read() == set()

    # These changes are in the database alone, and are read while the program has it open.
    added = {("003.dng", "Holiday"), ("004.jpg", "Pets|Rex"), ("006.jpg", "Pets|Rex")}
    removed = ("001.jpg", min(trip.photos["001.jpg"].keywords))
    trip.photos["001.jpg"].keywords.remove(removed[1])
    for name, keyword in added:
        trip.photos[name].keywords.add(keyword)
    program.change(added, [removed], while_open=trip.run)
    assert _contents(*desktop.pictures.iterdir()) == as_taken

    databases, beside = _contents(*program.databases), set(trip.source.parent.iterdir())
    trip.run()
    assert _contents(*program.databases) == databases
    assert set(trip.source.parent.iterdir()) == beside
    listed = {e.image: e.details[2:4] for e in read_source(str(trip.source)).entries}
    assert listed == {name: (photo.rating, photo.title) for name, photo in trip.photos.items()}

    # The suggestions go into the catalogue, where only the one that is accepted becomes a label.
    trip.export(PRECISION)
    program.use_sidecars()
    program.read_files()
    catalogue = program.catalogue()
    assert all(keyword in catalogue[name].keywords for name, keyword in added)
    # The photo itself still had the keyword that was removed, so rereading it may bring that back.
    trip.photos["001.jpg"].keywords |= {removed[1]} & catalogue["001.jpg"].keywords
    shown = {(name, k) for name, photo in catalogue.items() for k in photo.suggestions}
    trip.check_arrival(shown)
    name, accepted = min(pair for pair in shown if pair[1].count("|") == 1)
    trip.photos[name].keywords.add(keyword := accepted.removeprefix(BRANCH))
    program.change([(name, keyword)])
    trip.run()
