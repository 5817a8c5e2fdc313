"""Small catalogues of each photo program, with the tables and columns that matter to a reader.

`scripts/real-programs` checks digiKam's and darktable's against the programs themselves.
Lightroom's follow published dumps of the tables of its recent versions.
"""

import shutil
import sqlite3
import zlib
from contextlib import closing
from datetime import datetime, timedelta
from html import escape
from itertools import count
from pathlib import Path


class _Catalogue:
    """A database that stays open, as it does in a running program. Each statement commits."""

    def __init__(self, folder, root):
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.path, self.root, self._ids, self._known = Path(folder, self.NAME), root, count(100), {}
        self.database = self._create()

    def _create(self):
        database = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        database.executescript(f"PRAGMA synchronous = OFF; {self.TABLES}")
        return database

    def insert(self, table, **values):
        marks = ", ".join("?" * len(values))
        statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks})"
        self.database.execute(statement, list(values.values()))

    def _once(self, key, insert):
        """Return the id of a row, which `insert` makes from a new id the first time."""
        if key not in self._known:
            self._known[key] = next(self._ids)
            insert(self._known[key])
        return self._known[key]


class Lightroom(_Catalogue):
    NAME = "Catalog-v13.lrcat"
    TABLES = """
        PRAGMA journal_mode = WAL;
        CREATE TABLE Adobe_images (id_local INTEGER PRIMARY KEY, id_global, captureTime, copyName,
            editLock DEFAULT 0, masterImage INTEGER, pick DEFAULT 0, rating, rootFile INTEGER);
        CREATE TABLE Adobe_AdditionalMetadata (id_local INTEGER PRIMARY KEY, id_global, image, xmp);
        CREATE TABLE AgLibraryIPTC (id_local INTEGER PRIMARY KEY, altTextAccessibility, caption,
            image INTEGER);
        CREATE TABLE AgLibraryFile (id_local INTEGER PRIMARY KEY, id_global, baseName, extension,
            folder INTEGER, idx_filename, originalFilename, sidecarExtensions);
        CREATE TABLE AgLibraryFolder (id_local INTEGER PRIMARY KEY, id_global, parentId INTEGER,
            pathFromRoot, rootFolder INTEGER, visibility INTEGER);
        CREATE TABLE AgLibraryRootFolder (id_local INTEGER PRIMARY KEY, id_global, absolutePath,
            name, relativePathFromCatalog);
        CREATE TABLE AgLibraryKeyword (id_local INTEGER PRIMARY KEY, id_global,
            includeOnExport DEFAULT 1, keywordType, lc_name, name, parent INTEGER);
        CREATE TABLE AgLibraryKeywordImage (id_local INTEGER PRIMARY KEY, image, tag);
        CREATE TABLE AgLibraryKeywordSynonym (id_local INTEGER PRIMARY KEY, keyword, lc_name, name);
        INSERT INTO AgLibraryKeyword (id_local, id_global) VALUES (20, 'root');
    """

    def _row(self, table, key, **values):
        return self._once(
            (table, key), lambda n: self.insert(table, id_local=n, id_global=n, **values)
        )

    def tag(self, keyword, synonyms=(), is_container=False):
        above, _, name = keyword.rpartition("|")
        parent = self.tag(above) if above else 20
        values = {"name": name, "parent": parent, "includeOnExport": not is_container}
        tag = self._row("AgLibraryKeyword", keyword, **values)
        for synonym in synonyms:
            self.insert("AgLibraryKeywordSynonym", keyword=tag, name=synonym)
        return tag

    def add(self, image, *keywords, rating=None, taken=None, title="", caption=None):
        """Add a photo, or a virtual copy if the catalogue has the file already."""
        folder, _, name = image.rpartition("/")
        root = self._row("AgLibraryRootFolder", self.root, absolutePath=f"{self.root}/")
        values = {"rootFolder": root, "pathFromRoot": f"{folder}/".lstrip("/")}
        folder = self._row("AgLibraryFolder", (root, folder), **values)
        base, _, extension = name.rpartition(".")
        values = {"baseName": base, "extension": extension, "folder": folder}
        file = self._row("AgLibraryFile", (folder, name), **values)
        master = self._known.get(("Adobe_images", file))
        photo = self._row(
            "Adobe_images",
            object() if master else file,
            rootFile=file,
            masterImage=master,
            captureTime=taken,
            **({"pick": -1.0} if rating == -1 else {"rating": rating and float(rating)}),
        )
        self.insert("AgLibraryIPTC", image=photo, caption=caption)
        xmp = (
            "<dc:title>\n <rdf:Alt>\n  "
            f'<rdf:li xml:lang="x-default">{escape(title)}</rdf:li></rdf:Alt></dc:title>'
        )
        self._row("Adobe_AdditionalMetadata", photo, image=photo, xmp=self._packed(xmp))
        for keyword in keywords:
            self.insert("AgLibraryKeywordImage", image=photo, tag=self.tag(keyword))

    def _packed(self, xmp):
        return len(xmp.encode()).to_bytes(4) + zlib.compress(xmp.encode())


class Lightroom5(Lightroom):
    """The real tables of a catalogue of Lightroom 5, which has its XMP as plain text."""

    NAME = "Catalog.lrcat"

    def _create(self):
        import harness

        shutil.copyfile(harness.shared_data("samples") / "lightroom-5-empty.lrcat", self.path)
        database = sqlite3.connect(self.path, isolation_level=None)
        database.execute("PRAGMA synchronous = OFF")
        return database

    def _packed(self, xmp):
        return xmp


class Digikam(_Catalogue):
    NAME = "digikam4.db"
    TABLES = """
        CREATE TABLE AlbumRoots (id INTEGER PRIMARY KEY, label, identifier, specificPath);
        CREATE TABLE Albums (id INTEGER PRIMARY KEY, albumRoot INTEGER, relativePath);
        CREATE TABLE Images (id INTEGER PRIMARY KEY, album INTEGER, name, status DEFAULT 1,
            modificationDate DEFAULT '2024-01-01T10:00:00.000');
        CREATE TABLE ImageInformation (imageid INTEGER PRIMARY KEY, rating, creationDate);
        CREATE TABLE ImageComments (imageid INTEGER, type, language DEFAULT 'x-default', comment);
        CREATE TABLE Tags (id INTEGER PRIMARY KEY, pid INTEGER, name);
        CREATE TABLE TagProperties (tagid INTEGER, property, value);
        CREATE TABLE ImageTags (imageid INTEGER, tagid INTEGER);
    """

    def _row(self, table, key, **values):
        return self._once((table, key), lambda n: self.insert(table, id=n, **values))

    def tag(self, keyword):
        above, _, name = keyword.rpartition("|")
        return self._row("Tags", keyword, name=name, pid=self.tag(above) if above else 0)

    def add(self, image, *keywords, rating=None, taken=None, title="", caption=None):
        folder, _, name = image.rpartition("/")
        identifier = f"volumeid:?path={str(self.root).replace('/', '%2F')}&fileuuid=1"
        root = self._row("AlbumRoots", self.root, identifier=identifier, specificPath="/")
        album = self._row("Albums", (root, folder), albumRoot=root, relativePath=f"/{folder}")
        photo = self._row("Images", object(), album=album, name=name)
        taken = taken or "2024-01-01T10:00:00.000"
        self.insert("ImageInformation", imageid=photo, rating=rating or -1, creationDate=taken)
        self.insert("ImageComments", imageid=photo, type=1, comment=caption)
        self.insert("ImageComments", imageid=photo, type=3, comment=title)
        pick = "Rejected" if rating == -1 else "None"
        for keyword in (*keywords, f"_Digikam_Internal_Tags_|Pick Label {pick}"):
            self.insert("ImageTags", imageid=photo, tagid=self.tag(keyword))


class Darktable(_Catalogue):
    NAME = "library.db"
    TABLES = """
        CREATE TABLE film_rolls (id INTEGER PRIMARY KEY, folder);
        CREATE TABLE images (id INTEGER PRIMARY KEY, film_id, filename, version, flags,
            datetime_taken);
        CREATE TABLE meta_data (id, key, value);
        CREATE TABLE tagged_images (imgid, tagid, position);
    """

    def _create(self):
        with closing(sqlite3.connect(data := self.path.with_name("data.db"))) as other:
            other.execute("CREATE TABLE tags (id INTEGER PRIMARY KEY, name, synonyms, flags)")
        database = super()._create()
        database.execute("ATTACH ? AS data", [str(data)])
        database.execute("PRAGMA data.synchronous = OFF")
        return database

    def tag(self, keyword, synonyms=(), is_container=False):
        values = {"name": keyword, "synonyms": ", ".join(synonyms) or None, "flags": is_container}
        return self._once(keyword, lambda n: self.insert("data.tags", id=n, **values))

    def add(self, image, *keywords, rating=None, taken=None, title="", caption=None):
        folder, _, name = f"{self.root}/{image}".rpartition("/")
        folder = folder if folder.startswith("/") else folder.replace("/", "\\")
        roll = self._once((folder,), lambda n: self.insert("film_rolls", id=n, folder=folder))
        time = datetime.fromisoformat(taken) - datetime.min if taken else timedelta()
        values = {"film_id": roll, "filename": name, "version": (photo := next(self._ids))}
        flags = 1024 | (8 + 3 if rating == -1 else rating or 0)
        microseconds = time // timedelta(microseconds=1)
        self.insert("images", id=photo, flags=flags, datetime_taken=microseconds, **values)
        self.insert("meta_data", id=photo, key=2, value=title)
        self.insert("meta_data", id=photo, key=3, value=caption)
        for keyword in (*keywords, "darktable|format|jpg"):
            self.insert("tagged_images", imgid=photo, tagid=self.tag(keyword))
