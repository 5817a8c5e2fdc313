"""One photo's life among people's programs and our commands, and what must hold all along.

Each photo has a twin in memory, which the person treats alike and which we never touch. What the
twin loses too was not lost through us.
"""

import io
import os
import re
from collections import Counter
from copy import deepcopy

import numpy as np
from PIL import ExifTags, Image

from photo_files import dng
from photo_programs.files import (
    DATE,
    DIGIKAM,
    DIGITISED,
    FACES,
    FLAT,
    IPTC,
    KEYWORD_FIELDS,
    LIGHTROOM,
    ORIENTATION,
    RATING,
    TAKEN,
    TITLE,
    read_jpeg,
    read_packet,
    write_jpeg,
    write_packet,
)
from photo_programs.programs import (
    JPEG,
    LONG,
    SHORT,
    Darktable,
    DigiKam,
    ExifTool,
    Immich,
    Lightroom,
    PhotoPrism,
)

OURS = "annotate-dask"
KEYWORDS = ["Sea", "Café", "Paris, France", "AC/DC", "Animals|Dog", "Animals|Cat", "People|Granny"]
LABEL = "xmp:Label"
MODES = [0o644, 0o664, 0o640, 0o600]
EDITORS = [
    *(Darktable(), Immich(), Lightroom()) * 2,
    DigiKam(),
    DigiKam(writes=(JPEG, LONG), cleans_up=True),
    DigiKam(writes=(JPEG,)),
    DigiKam(reads_sidecar=False, writes=(JPEG,)),
    ExifTool(),
    ExifTool(target=LONG),
]
VIEWERS = [
    *(Darktable(), Immich(), Lightroom(), PhotoPrism()),
    *(DigiKam(), DigiKam(reads_sidecar=False, writes=(JPEG,))),
]


class Life:
    """`faults` has what went wrong, as (kind, description). `counts` has what was done.

    A photo may start as a copy of the `original`, whole or stripped of its metadata, and then has a
    life of its own. The store is told not to learn the `ignored` words.
    """

    def __init__(self, stem, rng, now, original=None, ignored=frozenset()):
        self.rng, self.history, self.faults, self.counts = rng, [], [], Counter()
        self.is_raw, self.ignored = original is None and rng.random() < 0.15, ignored
        is_stripped = original is not None and rng.random() < 0.5
        self.counts["stripped copy" if is_stripped else "copy"] += original is not None
        self.path = stem.with_suffix(".nef" if self.is_raw else ".jpg")
        self._paths = {LONG: stem.with_name(f"{self.path.name}.xmp")}
        self._paths[SHORT] = stem.with_suffix(".xmp")
        self.pixels = original.pixels if original else _pixels(rng)
        self.exif = {} if self.is_raw or is_stripped else original.exif if original else _exif(rng)
        self._picture = dng(self.pixels) if self.is_raw else _jpeg(self.pixels, self.exif)
        self.path.write_bytes(self._picture)
        self.path.chmod(rng.choice(MODES))
        os.utime(self.path, (now.timestamp(),) * 2)
        if not self.is_raw:
            self._paths[JPEG] = self.path
        # The words that the person ever gave, those since deleted, and the newest details.
        self.given, self.deleted, self.details = set(), set(), {}
        # Deleted words of whose deletion the files hold no evidence: see `_note_traceless`.
        self.traceless = set()
        # Words of which `--remove` has left a copy of ours in a sidecar, and taken the record.
        self.unmarked = set()
        # The year in which it was taken, and its id in the store, which follows its orientation.
        self.year, self.picture_id = self.exif.get(TAKEN, "")[:4], None
        # Words that the person's program has saved over in a sidecar, as if they were deleted.
        self.overwritten = set()
        # Suggestions that our last export left for the program to see, and those refused.
        self.offered, self.refused = set(), set()
        self.last = "start"
        if is_stripped:
            self.files = {JPEG: {}}
        elif original:
            self.files, self.details = deepcopy(original.files), dict(original.details)
            self.given = set(original.given)
        else:
            self.files = self._first_files(now)
        self.twin = deepcopy(self.files)
        self._store({}, now)
        self.history.append(f"start: {self.files} {self.exif}{' (a copy)' * bool(original)}")
        self._take_up_a_program()

    def act(self, now):
        """What the person does between two of our commands. They save each edit."""
        if self.last == "embed" and self.rng.random() < 0.15:
            self._take_up_a_program()
        elif self.last != "edit" and self.rng.random() < 0.8:
            self.program.read(self.files)
            self.twins_program.read(self.twin)
            self.history.append(f"reads {self.program.keywords}")
        before = deepcopy(self.files)
        edits = [self._add, self._delete, self._accept, self._describe, self._save]
        for edit in self.rng.choices([*edits, *[self._refuse] * 3], k=self.rng.randrange(3)):
            edit(now)
        if self.rng.random() < 0.25:
            self.rng.choice([*[self._label_sidecar] * 3, self._correct_date, self._hide])(now)
        self._store(before, now)

    def check_catalogued(self, taken, picture_id):
        """`taken` and `picture_id` are from the store's row for this file."""
        self._expect_none("the date is changed", self.year and not str(taken).startswith(self.year))
        self.picture_id = self.picture_id or picture_id
        self._expect_none("the picture is turned", picture_id != self.picture_id)

    def check_learned(self, labels):
        """`labels` are the words that an export gives this file as a person's."""
        self.history.append(f"RUN learns {sorted(labels)}")
        learned = words(*labels)
        parents = words(*(keyword for keyword in KEYWORDS if _last_word(keyword) in self.given))
        self._expect_none("a suggestion is learned", learned - self.given - parents)
        kept = words(*self._alive(self.twins_program.view(self.twin)[0]))
        # A sidecar that another program saved without a word looks as if it had been deleted.
        dropped = self.overwritten - _words_in({LONG: self.twin.get(LONG, {})})
        self._expect_none("a keyword is not learned", kept - learned - self.ignored - dropped)
        implied = {k.partition("|")[0] for k in KEYWORDS if "|" in k and _last_word(k) in learned}
        back = learned & self.deleted - self.traceless - implied - _words_in(self.twin)
        self._expect_none("a deleted keyword is learned", back)

    def check_written(self, command, messages, now):
        self.history.append(command.upper())
        before, self.files, self.last = self.files, self._load(now), command
        skips = re.findall(rf"Skipped .*\b{self.path.stem}\..*", messages)
        self._expect_none("a file is skipped", skips)
        self._check_files(before, may_write_photo="embed" in command)
        if "remove" in command:
            self._note_unmarked()
        self._check_modes()
        self._check_date_and_orientation()
        # With our sidecar gone, programs see the photo as the person's last edit left it.
        for viewer in VIEWERS * (self.files.keys() >= before.keys() or "embed" in command):
            self._check_still_shown(viewer, viewer.view(before), "is hidden")
        keywords, details = self.twins_program.view(self.twin)
        # Once edited, our sidecar hides the photo's later ratings and titles, as anyone's would.
        details = {} if LABEL in self.files.get(LONG, {}) and LONG not in self.twin else details
        self._check_still_shown(self.program, (keywords, details), "stays hidden")

        shown = self.program.view(self.files)[0]
        own = words(*(keyword for keyword in shown if not is_suggestion(keyword)))
        self._expect_none("a suggestion is shown as a keyword", own - self.given)
        back = own & self.deleted - self.traceless - words(*self.twins_program.view(self.twin)[0])
        self._expect_none("a deleted keyword returns", back)
        self._expect_none(
            "an ignored word leaks", _words_in(self.files) & self.ignored - self.given
        )

        self.offered = set() if "remove" in command else suggested(shown)
        photo = self.files.get(JPEG, {})
        if shown == self.program.view({JPEG: photo})[0]:
            # What a catalogue has saved back into the photo was not offered there by us.
            self.offered &= suggested(photo.get("annotate:AddedHierarchicalSubject", ()))
        self.counts["offered", type(self.program)] += len(self.offered)
        if "remove" not in command:
            for viewer in [self.program, *VIEWERS * (command == "embed")]:
                back = suggested(viewer.view(self.files)[0]) & self.refused
                self._expect_none("a refusal returns", back, viewer)

    def _check_files(self, before, may_write_photo):
        if not may_write_photo:
            self._expect_none("the photo is written", self.files.get(JPEG) != before.get(JPEG))
        for name, old in before.items():
            new = self.files.get(name, {})
            back = _suggested_in(new) - _suggested_in(old)
            self._expect_none("a refusal returns", back & self.refused, name)
            # A sidecar of our own making may go, or follow its photo.
            theirs = self.twin.get(name, {})
            fields = (old.keys() & theirs.keys()) - {*KEYWORD_FIELDS, DATE}
            lost = [f for f in fields if old[f] == theirs[f] and old[f] != new.get(f)]
            self._expect_none("a foreign field is changed", lost, name)
            for field in (FLAT, LIGHTROOM, DIGIKAM, IPTC):
                kept = self._alive(k for k in old.get(field, ()) if k in theirs.get(field, ()))
                lost = set(kept) - set(new.get(field, ()))
                self._expect_none("a keyword is erased", lost, f"{field} of {name}")

    def _check_modes(self):
        """All these files have one owner and group, so their modes tell who can read them."""
        ours = [self._paths[name] for name, fields in self.files.items() if _has_records(fields)]
        for path in filter(os.path.exists, [*ours, f"{self.path}_original"]):
            more = os.stat(path).st_mode & ~self.path.stat().st_mode & 0o044
            self._expect_none("a file is more open than its photo", more and oct(more), path)

    def _check_date_and_orientation(self):
        """Immich must show the truth, unless another program's sidecar misleads it anyway."""
        shown, twins = (
            Immich().year_and_orientation(f, self.exif) for f in (self.files, self.twin)
        )
        true = self.year or twins[0], self.exif.get(ORIENTATION, "1")
        for name, value, *allowed in zip(("date", "orientation"), shown, true, twins, strict=True):
            self._expect_none(f"the {name} shown is changed", value not in allowed and [value])

    def _check_still_shown(self, viewer, expected, fault):
        (keywords, details), (shown, shown_details) = expected, viewer.view(self.files)
        paths = [words(keyword) for keyword in shown if not is_suggestion(keyword)]
        # A flat word among those given may still be the echo of a suggestion.
        their_keywords, their_details = viewer.view(self.twin)
        theirs = words(*their_keywords)
        kept = [k for k in self._alive(keywords) if words(k) <= theirs - self.overwritten]
        # darktable cuts at commas whatever it reads from XMP.
        parts = [part for keyword in kept for part in keyword.split(",")]
        lost = [part for part in parts if not any(words(part) <= path for path in paths)]
        self._expect_none(f"a keyword {fault}", lost, viewer)
        newest = [name for name, value in details.items() if value == self.details.get(name)]
        newest = [name for name in newest if name in their_details and not self._is_disputed(name)]
        lost = [name for name in newest if shown_details.get(name) != details[name]]
        self._expect_none(f"a detail {fault}", lost, viewer)

    def _is_disputed(self, detail):
        """Programs then differ on it, and a further sidecar can agree with only some of them."""
        values = (self.twin.get(name, {}).get(detail) for name in (JPEG, SHORT))
        return len(set(map(str, filter(None, values)))) > 1

    def _alive(self, keywords):
        alive = self.given - self.deleted
        return [keyword for keyword in keywords if keyword and words(keyword) <= alive]

    def _expect_none(self, kind, found, where=""):
        if found and not self.faults:
            files = (f"{name}: {fields}" for name, fields in self.files.items())
            lines = [f"{self.path.name}: {kind}: {found} {where}", *self.history, "leaves", *files]
            self.faults.append((kind, "\n    ".join(lines)))

    def _add(self, now):
        self._give(self.rng.choice(KEYWORDS), now)

    def _accept(self, now):
        if suggestions := list(filter(is_suggestion, self.program.keywords)):
            suggestion = self.rng.choice(suggestions)
            for keyword in KEYWORDS:
                if _last_word(keyword) == _last_word(suggestion):
                    self._give(keyword, now, remove=[suggestion] * self.rng.randrange(2))

    def _give(self, keyword, now, remove=()):
        self.given |= words(keyword)
        self.deleted -= words(keyword)
        self.refused -= words(keyword)
        self._edit(f"adds {keyword}{' for its suggestion' * len(remove)}", now, [keyword], remove)

    def _delete(self, now):
        own = [keyword for keyword in self.program.keywords if not is_suggestion(keyword)]
        # What darktable has cut off at a comma is no keyword of its own.
        whole = [keyword for keyword in own if keyword.strip() not in ("Paris", "France")]
        if both := [keyword for keyword in whole if keyword in self.twins_program.keywords]:
            keyword = self.rng.choice(both)
            self.deleted |= words(keyword) - words(*(other for other in own if other != keyword))
            before, excused = deepcopy(self.files), set(self.traceless)
            self._edit(f"deletes {keyword}", now, remove=[keyword])
            self._note_traceless(before)
            self.counts["deletions"] += 1
            self.counts["deletions without evidence"] += self.traceless != excused

    def _note_traceless(self, before):
        """Excuse a deletion only if the files could look just the same without any deletion."""
        left = self.deleted & _words_in(self.files)
        # Such a copy looks like a keyword that the person wrote there.
        self.traceless |= left & self.unmarked
        saved = {name: fields for name, fields in self.files.items() if fields != before.get(name)}
        for name, fields in saved.items():
            if name == JPEG and not fields:
                # The photo looks as if it had been stripped, so that its sidecar has the only copy.
                self.traceless |= left
            elif name != JPEG and not (_has_records(fields) or fields.keys() & {*KEYWORD_FIELDS}):
                # The sidecar looks like one from a program that only rates photos.
                self.traceless |= left

    def _note_unmarked(self):
        for name, fields in self.files.items():
            for field in (FLAT, LIGHTROOM, DIGIKAM) * (name != JPEG and not _has_records(fields)):
                theirs = self.twin.get(name, {}).get(field, ())
                self.unmarked |= words(*fields.get(field, ())) - words(*theirs)

    def _label_sidecar(self, _):
        """Edit a sidecar that we have written, with ExifTool, whatever is used otherwise."""
        if _has_records(self.files.get(LONG, {})):
            for files in filter(lambda files: LONG in files, (self.files, self.twin)):
                files[LONG] = files[LONG] | {LABEL: f"Label {len(self.history)}"}
            self.history.append("labels the sidecar")

    def _correct_date(self, now):
        if isinstance(self.program, Immich):
            self.year = str(1950 + len(self.history))
            self._edit(f"dates it {self.year}", now, details={TAKEN: f"{self.year}-01-02T10:00:00"})

    def _hide(self, _):
        self.path.chmod(0o600)
        self.history.append("makes the photo private")

    def _refuse(self, now):
        if suggestions := list(filter(is_suggestion, self.program.keywords)):
            suggestion, before = self.rng.choice(suggestions), deepcopy(self.files)
            self._edit(f"refuses {suggestion}", now, remove=[suggestion])
            # Taking off what only the catalogue still had leaves no trace in the files.
            gone = suggested([suggestion]) - suggested(self.program.keywords)
            if gone & self.offered and self.files != before:
                self.refused |= gone
                self.counts["refused", type(self.program)] += 1

    def _describe(self, now):
        name = self.rng.choice([n for n in self.program.shown_details if n != FACES])
        rating = str(int(self.details.get(RATING, 0)) % 5 + 1)
        self.details[name] = rating if name == RATING else [f"Title {len(self.history)}"]
        self._edit(f"sets {name} {self.details[name]}", now, details={name: self.details[name]})

    def _save(self, now):
        self._edit("saves", now)

    def _edit(self, description, now, add=(), remove=(), details=None):
        before, had = self.files.get(LONG, {}), words(*self.program.keywords)
        in_photo = self.program.view({JPEG: self.files.get(JPEG, {})})[0]
        self.program.edit(self.files, now, add, remove, details)
        if self.files.get(LONG, {}) != before:
            saved = words(*self.program.view(self.files)[0], *self.files[LONG].get(FLAT, ()))
            self.overwritten |= words(*before.get(FLAT, ()), *in_photo) - saved
        self.overwritten -= words(*add) - had
        self.twins_program.edit(self.twin, now, add, remove, details)
        self.history.append(description)
        self.last = "edit"

    def _take_up_a_program(self):
        self.program = deepcopy(self._an_editor())
        self.twins_program = deepcopy(self.program)
        self.program.read(self.files)
        self.twins_program.read(self.twin)
        self.offered = suggested(self.program.keywords)
        self.history.append(f"imports into {self.program}: {self.program.keywords}")

    def _an_editor(self):
        """One that can save this photo's keywords."""
        able = (e for e in EDITORS if not self.is_raw or getattr(e, "writes", ()) != (JPEG,))
        return self.rng.choice(list(able))

    def _first_files(self, now):
        rng, files = self.rng, {} if self.is_raw else {JPEG: {}}
        keywords = rng.sample(KEYWORDS, rng.choice([0, 0, 1, 2, 3]))
        faces = {"mwg-rs:RegionList": [{"mwg-rs:Name": "Granny", "mwg-rs:Type": "Face"}]}
        details = {RATING: "4", TITLE: ["Summer"], FACES: faces}
        self.details = {name: value for name, value in details.items() if rng.random() < 0.4}
        origin = rng.choice([FLAT, IPTC, LIGHTROOM, *[None] * 3])
        if origin:
            keywords = keywords if origin == LIGHTROOM else [k.split("|")[-1] for k in keywords]
            if self.is_raw and origin == IPTC:
                origin = FLAT
            if fields := ({origin: keywords} if keywords else {}) | self.details:
                files[SHORT if self.is_raw else JPEG] = fields
        elif keywords or self.details:
            editor = deepcopy(self._an_editor())
            editor.edit(files, now, keywords)
            editor.edit(files, now, details=dict(self.details))
        if set(files) == {JPEG} and rng.random() < 0.25:
            self.details[RATING] = "2"
            files[rng.choice([LONG, LONG, SHORT])] = {RATING: "2"}
        if JPEG in files and rng.random() < 0.5:
            # A scanner or an editor wrote these, and the EXIF was put right afterwards.
            files[JPEG] = files[JPEG] | {DIGITISED: "2019-05-09T10:00:00"}
            files[JPEG] |= {ORIENTATION: "1"} if ORIENTATION in self.exif else {}
        self.given = words(*keywords)
        return files

    def _store(self, before, now):
        for name, fields in self.files.items():
            if fields != before.get(name):
                data = write_jpeg(fields, self._picture) if name == JPEG else write_packet(fields)
                self._paths[name].write_bytes(data)
                os.utime(self._paths[name], (now.timestamp(),) * 2)

    def _load(self, now):
        """The files as our command left them, with the time of the test's clock."""
        files = {}
        for name, path in self._paths.items():
            if not path.exists():
                continue
            if path.stat().st_mtime > now.timestamp():
                os.utime(path, (now.timestamp(),) * 2)
            if name != JPEG:
                files[name] = read_packet(path.read_bytes())
        picture = self.path.read_bytes()
        if not self.is_raw:
            files[JPEG], picture = read_jpeg(picture)
        self._expect_none("the picture is changed", picture != self._picture)
        return files


def words(*keywords):
    """Their parts, wherever a program may cut them."""
    parts = (part.strip() for keyword in keywords for part in re.split("[|/,]", keyword))
    return set(filter(None, parts))


def is_suggestion(keyword):
    return keyword == OURS or keyword.startswith((f"{OURS}|", f"{OURS}/"))


def suggested(keywords):
    """The bare root of our branch suggests no word."""
    return {_last_word(k) for k in keywords if is_suggestion(k) and k != OURS}


def _suggested_in(fields):
    return suggested([*fields.get(LIGHTROOM, ()), *fields.get(DIGIKAM, ())])


def _has_records(fields):
    return any(name.startswith("annotate:") for name in fields)


def _words_in(files):
    lists = (
        own.get(name, ()) for own in files.values() for name in (FLAT, LIGHTROOM, DIGIKAM, IPTC)
    )
    return words(*(keyword for keywords in lists for keyword in keywords))


def _last_word(keyword):
    """The same for a keyword and its suggestion, whatever stands in for a comma or slash."""
    return re.findall(r"\w+", keyword)[-1]


def _pixels(rng):
    blocks = np.frombuffer(rng.randbytes(48), np.uint8).reshape(4, 4, 3)
    return blocks.repeat(8, axis=0).repeat(8, axis=1)


def _exif(rng):
    """A photo's EXIF, under the names that the same facts have in XMP."""
    facts = [(TAKEN, "1985:06:02 12:00:00", 0.7), (ORIENTATION, "6", 0.3)]
    return {name: value for name, value, chance in facts if rng.random() < chance}


def _jpeg(pixels, facts):
    exif = Image.Exif()
    if TAKEN in facts:
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: facts[TAKEN]}
    if ORIENTATION in facts:
        exif[ExifTags.Base.Orientation] = int(facts[ORIENTATION])
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", exif=exif if facts else b"")
    return file.getvalue()
