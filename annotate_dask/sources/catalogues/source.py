"""A photo program's catalogue as a source: it names the photos, and gives their keywords."""

from __future__ import annotations

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from itertools import chain, groupby
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.metadata.dates import capture_time
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.photo_groups import Photo, group_photos
from annotate_dask.sources.base import Listing, ListingOptions, SourceOfFiles
from annotate_dask.sources.catalogues.darktable import DARKTABLE
from annotate_dask.sources.catalogues.digikam import DIGIKAM
from annotate_dask.sources.catalogues.lightroom import LIGHTROOM
from annotate_dask.sources.catalogues.photo_folders import PhotoFolders, root_names
from annotate_dask.sources.catalogues.program import Folder, Program, Root, Tag, as_path, as_text
from annotate_dask.sources.catalogues.tags import Tags
from annotate_dask.sources.entries import Entries, Entry
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.folder_walk import kind_of_file

if TYPE_CHECKING:
    from apsw import Connection

PROGRAMS = (LIGHTROOM, DIGIKAM, DARKTABLE)
#: How many photos of a root are looked for, to find out where that root is.
N_SAMPLES = 20
MOST_NOTES = 10


class CatalogueSource(SourceOfFiles):
    """The photos in a catalogue of Lightroom Classic, digiKam or darktable.

    The tables tell which program's it is, so a backup can have any name with the usual extension.
    """

    reads_keywords_from_images: ClassVar[bool] = False

    @staticmethod
    def recognises(path: str, *, is_directory: bool) -> bool:
        return not is_directory and path.lower().endswith((".lrcat", ".db"))

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        from annotate_dask.sources.catalogues.database import read_database

        paths = {"main": self.path}
        with read_database(paths, _program_of) as (_, program):
            paths |= {schema: self._beside(name) for schema, name in program.beside.items()}
        with read_database(paths, partial(_extract, program)) as (database, (folders, tags)):
            lister = _Lister(database, folders, tags, self.root, options, exclusions)
            entries = Entries(lister.entries())
        if not entries and lister.away:
            raise InputError(f"none of its photos can be found. {' '.join(lister.notices())}")
        return Listing(
            self,
            entries,
            reads_metadata=True,
            keyword_list=lister.tags.keyword_list(),
            out_of_reach=frozenset(lister.out_of_reach),
            notices=tuple(lister.notices()),
            ignored=lister.other_kinds,
        )

    def _beside(self, name: str) -> str:
        path = posixpath.join(self.root, name)
        if not files.is_there(files.to_url(path)):
            raise InputError(f"needs the program's {name} beside it, or a link to that file")
        return path


def _program_of(database: Connection) -> Program:
    rows = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    tables = {name for (name,) in rows}
    for program in PROGRAMS:
        if tables.issuperset(program.tables):
            return program
    raise InputError(
        "is not a catalogue: give Lightroom Classic's .lrcat, digiKam's digikam4.db, or "
        "darktable's library.db"
    )


def _extract(
    program: Program, database: Connection
) -> tuple[Mapping[int, Folder], Mapping[int, Tag | None]]:
    """Return a catalogue's folders and tags, and copy its photos to the table `temp.photos`."""
    # A copy that was torn by a write may have lost rows, which no query would notice.
    for table in program.tables:
        problem = database.execute(f"PRAGMA main.quick_check({table})").fetchall()[0][0]
        if problem != "ok":
            raise InputError(f"is damaged ({str(problem).splitlines()[-1]})")
    database.execute(f"CREATE TEMP TABLE photos AS {program.photos(database)}")
    return program.folders(database), program.tags(database)


class _Row(NamedTuple):
    """What a catalogue says of one file, or of one virtual copy of it."""

    name: str
    details: Details
    taken: str
    tags: list[int]


class _Lister:
    """Joins the rows of the table `photos` with the files that are on the disk.

    Attributes
    ----------
    away : how many photos each root has in folders that cannot be reached.
    out_of_reach : those folders, as they are in the names of images.
    """

    def __init__(
        self,
        database: Connection,
        folders: Mapping[int, Folder],
        tags: Mapping[int, Tag | None],
        beside: str,
        options: ListingOptions,
        exclusions: Exclusions,
    ) -> None:
        self._database, self._folders, self._exclusions = database, folders, exclusions
        in_use = database.execute("SELECT tags, count(*) FROM temp.photos GROUP BY tags")
        self.tags = Tags(tags, ((_ids(own), n_photos) for own, n_photos in in_use))
        samples = self._samples()
        self._root_names = root_names(list(samples))
        self._disk = PhotoFolders(beside, options, has_one_root=len(samples) == 1)
        for root, own in samples.items():
            self._disk.find_root(root, own)
        self.away, self.other_kinds = Counter[Root](), Counter[str]()
        self.out_of_reach: set[str] = set()

    def entries(self) -> Iterator[Entry]:
        """Yield an entry for each photo whose folder can be reached."""
        rows = self._database.execute(
            """SELECT folder, CAST(name AS BLOB), tags, CAST(taken AS BLOB), CAST(rating AS BLOB),
                CAST(title AS BLOB), CAST(caption AS BLOB)
            FROM temp.photos ORDER BY folder, is_copy, rowid"""
        )
        for number, own in groupby(rows, lambda row: row[0]):
            if folder := self._folders.get(number):
                yield from self._entries_in(folder, [_row(*row[1:]) for row in own])

    def notices(self) -> Iterator[str]:
        """Yield what the user should know of the photos and keywords that were not listed."""
        for root, n in self.away.most_common(MOST_NOTES):
            old = files.printable((root.volume or "") + root.path.rstrip("/"))
            where = f"{old} ({root.label})" if root.volume and root.label else old
            yield (
                f"Passed over {n:,} of the catalogue's photos in {where}, whose folders cannot be "
                f"reached. If they have moved, add --set 'moved_folders={old}=NEW_FOLDER'."
            )
        for old in self._disk.unused:
            yield f"No folder of the catalogue starts with {old!r} of the setting `moved_folders`."
        if self.tags.n_echoes:
            yield (
                f"Not learned: {self.tags.n_echoes:,} keywords that only repeat a suggestion on "
                "the same photo. To accept one, remove the suggestion and keep your keyword."
            )

    def _samples(self) -> dict[Root, list[str]]:
        """Choose some photos of each root that has any, spread evenly over its folders."""
        paths = defaultdict(list)
        for number, name in self._database.execute(
            f"""SELECT folder, CAST(name AS BLOB) FROM (
                SELECT *, row_number() OVER (PARTITION BY folder) AS place
                FROM (SELECT folder, name FROM temp.photos)
            ) WHERE place <= {N_SAMPLES}"""
        ):
            if folder := self._folders.get(number):
                paths[folder.root].append(posixpath.join(folder.path, as_path(name)))
        return {root: own[:: -(-len(own) // N_SAMPLES)] for root, own in paths.items()}

    def _entries_in(self, folder: Folder, rows: list[_Row]) -> Iterator[Entry]:
        below = files.printable(folder.path).strip("/")
        shown = posixpath.join(files.printable(self._root_names[folder.root]), below).rstrip("/")
        path = self._disk.find(folder)
        if self._is_excluded(folder):
            return
        if path is None:
            self.away[folder.root] += len({row.name for row in rows})
            self.out_of_reach.add(shown)
            return
        by_file = defaultdict(list)
        for row in rows:
            by_file[self._disk.real_name(path, row.name) or row.name].append(row)
        # Missing files are listed too, so that the scan names them. They form no pair with a file
        # that is there, which would then seem to be missing as well.
        there = set(chain.from_iterable((self._disk.names_in(path) or {}).values()))
        for photo in chain(group_photos(there), group_photos(by_file.keys() - there)):
            own = [row for image in photo.images for row in by_file.pop(image, ())]
            if own and not self._is_excluded(folder, photo.images[0]):
                yield self._entry(photo, path, shown, own)
        self.other_kinds.update(map(kind_of_file, by_file))

    def _is_excluded(self, folder: Folder, name: str = "") -> bool:
        """Match the setting `exclude` against a path from its root, with and without the root.

        If the root may change, a pattern can start at any level, so that it never stops working.
        """
        if not self._exclusions:
            return False
        parts = [posixpath.basename(folder.root.path.rstrip("/"))]
        parts += filter(None, [*folder.path.split("/"), name])
        starts = range(len(parts) if folder.root.is_inferred else 2)
        paths = filter(None, ("/".join(parts[start:]) for start in starts))
        return any(map(self._exclusions.leave_out, paths))

    def _entry(self, photo: Photo, folder: str, shown: str, rows: list[_Row]) -> Entry:
        """List a photo with the keywords of all its rows, and the details of the first ones.

        `folder` is the path of its folder, and `shown` is that folder in the names of images.
        """
        image = photo.images[0]
        url, *sidecars = (
            files.to_url(posixpath.join(folder, name))
            for name in (image, *photo.sidecars_of(image))
        )
        details = reduce(Details.joined, (row.details for row in rows))
        return Entry(
            posixpath.join(shown, files.printable(image)),
            url,
            sidecars=tuple(sidecars),
            has_still=photo.has_still,
            keywords=self.tags.keywords(tag for row in rows for tag in row.tags),
            # Without a rating here, one that a person has since removed would be read in the file.
            details=details._replace(
                rating=next(filter(None, (r.details.rating for r in rows)), 0)
            ),
            captured=capture_time((row.taken for row in rows), details.taken),
        )


def _row(name: bytes, tags: str | None, *details: bytes | None) -> _Row:
    taken, rating, title, caption = map(as_text, details)
    parsed = Details.parse(taken=[taken], rating=[rating], title=[title], caption=[caption])
    return _Row(as_path(name), parsed, taken, _ids(tags))


def _ids(joined: str | None) -> list[int]:
    return [int(tag) for tag in (joined or "").split(",") if tag.isdecimal()]
