"""What each program shows of a photo, and what it writes.

`files` maps `JPEG`, `LONG` and `SHORT` to the metadata of those that exist. A RAW file has none
and is never written. Keywords have `|` between their levels.
"""

from dataclasses import dataclass, field

from lxml import etree

from photo_programs.files import (
    ACDSEE,
    DATE,
    DIGIKAM,
    DIGITISED,
    FACES,
    FLAT,
    IPTC,
    LIGHTROOM,
    MEDIA_PRO,
    ORIENTATION,
    RATING,
    TAKEN,
    TITLE,
    WINDOWS,
)

JPEG, LONG, SHORT = "a.jpg", "a.ext.xmp", "a.xmp"
_SWAP_MARKS = str.maketrans("|/", "/|")


@dataclass
class Program:
    """`keywords` and `details` are its catalogue."""

    keywords: list = field(default_factory=list, repr=False, kw_only=True)
    details: dict = field(default_factory=dict, repr=False, kw_only=True)
    shown_details = (RATING, TITLE, FACES)

    def view(self, files):
        """The keywords and details that a first import would show."""
        fields = self._load(files)
        details = {name: fields[name] for name in self.shown_details if name in fields}
        return _distinct(self._keywords(fields)), details

    def read(self, files):
        self.keywords, self.details = self.view(files)

    def edit(self, files, now, add=(), remove=(), details=None):
        """Change the catalogue, and save."""
        self.keywords = _distinct([*(k for k in self.keywords if k not in remove), *add])
        self.details |= details or {}
        self._save(files, now)


@dataclass
class DigiKam(Program):
    """After `loadSidecarData` in metaengine_p.cpp, and dmetadata_tags.cpp with default settings."""

    reads_sidecar: bool = True
    writes: tuple = (LONG,)
    cleans_up: bool = False

    def read(self, files):
        keywords, details = self.view(files)
        if self.cleans_up:
            self.keywords, self.details = [], {}
        self.keywords, self.details = _distinct([*self.keywords, *keywords]), self.details | details

    def _load(self, files):
        own = files.get(JPEG, {})
        if not (self.reads_sidecar and LONG in files):
            return own
        # The sidecar replaces all of the file's XMP, and its IPTC keywords if it has flat ones.
        return _with(files[LONG], {} if FLAT in files[LONG] else {IPTC: own.get(IPTC)})

    def _keywords(self, fields):
        found = fields | {ACDSEE: _from_categories(fields.get(ACDSEE))}
        texts = _first(found, DIGIKAM, WINDOWS, LIGHTROOM, MEDIA_PRO, ACDSEE, FLAT, IPTC)
        return [text.replace("/", "|") for text in texts]

    def _save(self, files, now):
        slashed = [keyword.replace("|", "/") for keyword in self.keywords]
        leaves = _distinct(keyword.split("|")[-1] for keyword in self.keywords)
        changes = {DIGIKAM: slashed, WINDOWS: slashed, FLAT: leaves, **self.details}
        changes |= {LIGHTROOM: self.keywords, MEDIA_PRO: self.keywords}
        fields = _with(self._load(files), changes | {ACDSEE: _to_categories(self.keywords)})
        if JPEG in self.writes and JPEG in files:
            files[JPEG] = _with(fields, {IPTC: leaves})
        if LONG in self.writes:
            files[LONG] = _with(fields, {IPTC: []})


@dataclass
class Darktable(Program):
    """After `_exif_decode_xmp_data`, `_exif_import_tags` and `dt_exif_xmp_write` in exif.cc."""

    shown_details = (RATING, TITLE)

    def _load(self, files):
        # Reading a sidecar first clears what the file gave.
        return files[LONG] if LONG in files else files.get(JPEG, {})

    def _keywords(self, fields):
        parts = [part for text in _first(fields, LIGHTROOM, FLAT) for part in text.split(",")]
        return [*fields.get(IPTC, ()), *parts]

    def _save(self, files, now):
        changes = {FLAT: _names(self.keywords), LIGHTROOM: self.keywords, RATING: "0", TITLE: []}
        changes |= {"darktable:xmp_version": "5", **self.details}
        files[LONG] = _with(files.get(LONG, {}), changes)


@dataclass
class Immich(Program):
    """After `getExifTags`, `getTagList` and `handleSidecarWrite` in metadata.service.ts."""

    shown_details = (RATING, FACES)

    def edit(self, files, now, add=(), remove=(), details=None):
        """Only what was edited is written."""
        self.keywords = _distinct([*(k for k in self.keywords if k not in remove), *add])
        tags = [keyword.translate(_SWAP_MARKS) for keyword in self.keywords] or [""]
        name = self._sidecar(files)
        files[name] = _with(files.get(name, {}), details or {DIGIKAM: tags})

    def year_and_orientation(self, files, exif):
        """Any date in the sidecar replaces all of the photo's. Within the photo, EXIF counts."""
        own, sidecar = files.get(JPEG, {}) | exif, files.get(self._sidecar(files), {})
        date = _first(sidecar, TAKEN, DIGITISED) or _first(own, TAKEN, DIGITISED)
        return date[:4] or None, (own | sidecar).get(ORIENTATION, "1")

    def _sidecar(self, files):
        return SHORT if SHORT in files and LONG not in files else LONG

    def _load(self, files):
        return files.get(JPEG, {}) | files.get(self._sidecar(files), {})

    def _keywords(self, fields):
        if LIGHTROOM in fields and DIGIKAM not in fields:
            return fields[LIGHTROOM]
        # ExifTool's MWG module gives it dc:subject under the name of the IPTC field.
        return [text.translate(_SWAP_MARKS) for text in _first(fields, DIGIKAM, FLAT, IPTC)]


@dataclass
class PhotoPrism(Program):
    """After xmp_document.go and `SetKeywords` in details.go. It has no levels, and never saves.

    The keywords of all sidecars are merged, and replace those of the file.
    """

    shown_details = (TITLE,)

    def _load(self, files):
        def words(name):
            fields = files.get(name, {})
            return [*fields.get(IPTC, ()), *_first(fields, FLAT, LIGHTROOM, MEDIA_PRO)]

        fields = files.get(JPEG, {}) | files.get(SHORT, {}) | files.get(LONG, {})
        return fields | {FLAT: [*words(SHORT), *words(LONG)] or words(JPEG)}

    def _keywords(self, fields):
        return _names(fields[FLAT])


@dataclass
class Lightroom(Program):
    """Lightroom Classic, whose source is closed, as its users describe it."""

    def _load(self, files):
        return files[JPEG] if JPEG in files else files.get(SHORT, {})

    def _keywords(self, fields):
        return _nested_and_flat(fields)

    def _save(self, files, now):
        names = _names(self.keywords)
        changes = {FLAT: names, LIGHTROOM: self.keywords, IPTC: names * (JPEG in files)}
        changes |= {RATING: "", TITLE: [], "crs:Exposure2012": "+0.35", DATE: now.isoformat()}
        files[JPEG if JPEG in files else SHORT] = _with(self._load(files), changes | self.details)


@dataclass
class ExifTool(Program):
    """A person who uses `+=` and `-=` on the two usual fields, and has no catalogue."""

    target: str = JPEG

    def edit(self, files, now, add=(), remove=(), details=None):
        fields = self._load(files)
        staying = [keyword for keyword in self._keywords(fields) if keyword not in remove]
        gone = set(_names(remove)) - set(_names(staying))
        flat = [name for name in _first(fields, FLAT, IPTC) if name not in gone]
        nested = [keyword for keyword in fields.get(LIGHTROOM, ()) if keyword not in remove]
        # A flat word that is there already, or is on record as our echo, would say nothing new.
        known = [*fields.get(FLAT, ()), *fields.get("annotate:AddedSubject", ())]
        nested += [keyword for keyword in add if "|" in keyword or keyword in known]
        changes = {FLAT: _distinct([*flat, *_names(add)]), LIGHTROOM: _distinct(nested)}
        name = self._name(files)
        changes[IPTC] = [k for k in fields.get(IPTC, ()) if k not in gone and name == JPEG]
        files[name] = _with(fields, changes | (details or {}))
        self.read(files)

    def _name(self, files):
        return self.target if JPEG in files else SHORT

    def _load(self, files):
        return files.get(self._name(files), files.get(JPEG, {}))

    def _keywords(self, fields):
        return _nested_and_flat(fields)


def _nested_and_flat(fields):
    nested = fields.get(LIGHTROOM, [])
    return [*nested, *(name for name in _first(fields, FLAT, IPTC) if name not in _names(nested))]


def _to_categories(keywords):
    """ACDSee's tree, as XML within a text. digiKam gives each name one place in it."""
    tree, places = etree.Element("Categories"), {}
    for keyword in keywords:
        place = tree
        for name in keyword.split("|"):
            if name not in places:
                places[name] = etree.SubElement(place, "Category", Assigned="0")
                places[name].text = name
            place = places[name]
        place.set("Assigned", "1")
    return etree.tostring(tree, encoding="unicode") if len(tree) else ""


def _from_categories(text):
    assigned = etree.fromstring(text).iterfind(".//*[@Assigned='1']") if text else ()
    paths = ([leaf, *leaf.iterancestors("Category")][::-1] for leaf in assigned)
    return ["|".join(level.text for level in path) for path in paths]


def _first(fields, *names):
    return next((fields[name] for name in names if fields.get(name)), [])


def _with(fields, changes):
    return {name: value for name, value in (fields | changes).items() if value}


def _names(keywords):
    return _distinct(name for keyword in keywords for name in keyword.split("|"))


def _distinct(texts):
    return [text for text in dict.fromkeys(texts) if text]
