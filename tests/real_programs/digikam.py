"""digiKam 7.9, driven through its Album menu. The person's changes go into its database."""

from contextlib import contextmanager

from real_programs.desktop import database
from real_programs.library import Photo
from servers import eventually

SETTINGS = """\
[General Settings]
Version=7.9.0
Show Splash=false
Scan At Start=true
[Album Settings]
Album Monitoring=false
[Metadata Settings]
Save Tags=true
Save Rating=true
Save EXIF Comments=true
Use XMP Sidecar For Reading=true
Metadata Writing Mode={writes_to}
Clear Metadata If Rescan={forgets_on_reread}
"""
SIDECAR, PHOTO_AND_SIDECAR = 1, 2
WRITE_METADATA, REREAD_METADATA = "w", "m"
FIRST_ALBUM = 105, 120
SCAN_FINISHED, TASK_FINISHED = "Complete scan took", "List of Pending Jobs is empty"
TITLE_TYPE = 3


class Digikam:
    def __init__(self, desktop, writes_to=PHOTO_AND_SIDECAR, forgets_on_reread=True):
        self._desktop, self._database = desktop, desktop.home / "digikam4.db"
        self.forgets_on_reread, self.databases = forgets_on_reread, [self._database]
        settings = SETTINGS.format(writes_to=writes_to, forgets_on_reread=forgets_on_reread)
        desktop.configure(".config/digikamrc", settings)
        # It makes its database, and then asks where the photos are.
        with self._started():
            desktop.focus("^Configure")
        with database(self._database) as core:
            core.execute(
                "INSERT INTO AlbumRoots VALUES (1, 'Pictures', 0, 1, ?, '/')",
                [f"volumeid:?path={desktop.pictures}"],
            )

    def use_sidecars(self):
        """It does so from the start, but writes one only when it is told to."""

    @staticmethod
    def as_imported(keyword):
        return keyword

    def read_files(self):
        self._choose_in_album_menu(REREAD_METADATA)

    def save(self, added=(), removed=()):
        self.change(added, removed)
        self._choose_in_album_menu(WRITE_METADATA)

    def change(self, added=(), removed=(), while_open=None):
        with database(self._database) as core:
            ids = dict(core.execute("SELECT name, id FROM Images"))
            for name, keyword in added:
                core.execute(
                    "INSERT INTO ImageTags VALUES (?, ?)", [ids[name], _tag(core, keyword)]
                )
            for name, keyword in removed:
                pair = ids[name], _tag(core, keyword)
                core.execute("DELETE FROM ImageTags WHERE imageid = ? AND tagid = ?", pair)
        if while_open:
            with self._session():
                while_open()

    def catalogue(self):
        with database(self._database) as core:
            rows = core.execute(
                f"""SELECT name, rating, coalesce(comment, '') FROM Images
                JOIN ImageInformation AS i ON i.imageid = Images.id
                LEFT JOIN ImageComments AS c ON c.imageid = Images.id AND type = {TITLE_TYPE}"""
            )
            photos = {name: Photo(set(), rating, title) for name, rating, title in rows}
            for name, keyword in core.execute(
                """WITH RECURSIVE paths(id, path) AS (
                    SELECT id, name FROM Tags WHERE pid = 0 AND name != '_Digikam_Internal_Tags_'
                    UNION SELECT Tags.id, path || '|' || name FROM Tags JOIN paths ON pid = paths.id
                )
                SELECT name, path FROM ImageTags
                JOIN Images ON Images.id = imageid JOIN paths ON paths.id = tagid"""
            ):
                photos[name].keywords.add(keyword)
        return photos

    def _started(self):
        logged = "digikam.general=true;digikam.database=true"
        arguments = "digikam", "--database-directory", self._desktop.home
        return self._desktop.opened(*arguments, QT_LOGGING_RULES=logged)

    def _choose_in_album_menu(self, key):
        with self._session():
            self._desktop.click(self._main_window(), *FIRST_ALBUM)
            self._desktop.xdotool("key", "alt+a", "sleep", 1, "key", key)
            eventually(lambda: self._desktop.times_logged(TASK_FINISHED))

    @contextmanager
    def _session(self):
        desktop = self._desktop
        with self._started() as process:
            # It offers to download its face models at every start.
            desktop.focus("^Download required files")
            desktop.xdotool("key", "Escape")
            eventually(lambda: desktop.times_logged(SCAN_FINISHED))
            yield
            self._main_window()
            desktop.xdotool("key", "ctrl+q")
            assert process.wait(120) == 0

    def _main_window(self):
        return self._desktop.focus("^digikam$")


def _tag(core, keyword):
    """Its id, after making the levels that are missing."""
    parent = 0
    for name in keyword.split("|"):
        core.execute("INSERT OR IGNORE INTO Tags (pid, name) VALUES (?, ?)", [parent, name])
        found = core.execute("SELECT id FROM Tags WHERE pid = ? AND name = ?", [parent, name])
        (parent,) = found.fetchone()
    return parent
