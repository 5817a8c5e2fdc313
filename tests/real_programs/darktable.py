"""darktable 4.2, driven through its Lua interface and its dialog for changed sidecars."""

import json
import time

from real_programs.desktop import database
from real_programs.library import Photo
from servers import eventually

SETTINGS = """\
run_crawler_on_start=TRUE
opencl=FALSE
lua/_scripts_install/dont_show=TRUE
performance_configuration_version_completed=99
"""
SCRIPT = """\
local dt = require "darktable"
local function photo(name)
  for _, image in ipairs(dt.database) do
    if image.filename == name then return image end
  end
end
-- A change while the window is still being set up can lock darktable up.
dt.control.dispatch(function()
  while not io.open("ready") do dt.control.sleep(200) end
  {statements}
  print("script finished")
  io.stdout:flush()
end)
"""
CHANGED_SIDECARS = "updated XMP sidecar files found"
SELECT_ALL, KEEP_THE_XMP_EDIT, CLOSE = (40, 19), (176, 196), (721, 379)
TITLE_KEY, RATING_BITS = 2, 7


class Darktable:
    forgets_on_reread = True

    def __init__(self, desktop, writes_sidecars=True):
        self._desktop, self._folder = desktop, desktop.home / ".config/darktable"
        self.databases = [self._folder / "library.db", self._folder / "data.db"]
        never = "" if writes_sidecars else "write_sidecar_files=never\n"
        desktop.configure(".config/darktable/darktablerc", SETTINGS + never)

    def use_sidecars(self):
        """darktable looks for changed sidecars only if it may write them too."""
        self._desktop.configure(".config/darktable/darktablerc", SETTINGS)

    @staticmethod
    def as_imported(keyword):
        return keyword.partition(",")[0]

    def read_files(self):
        """Take in the sidecars that have changed, and the photos that are new."""
        known = self.catalogue() if (self._folder / "library.db").exists() else {}
        photos = [p for p in self._desktop.pictures.iterdir() if p.suffix in (".jpg", ".dng")]
        new = sorted(path for path in photos if path.name not in known)
        self._session([f"dt.database.import({_quoted(path)})" for path in new])

    def save(self, added=(), removed=()):
        """darktable writes a sidecar by itself, at each change."""
        self.change(added, removed)

    def change(self, added=(), removed=(), while_open=None):
        attach = "dt.tags.attach(dt.tags.create({1}), photo({0}))"
        detach = "dt.tags.detach(dt.tags.find({1}), photo({0}))"
        self._session(
            [attach.format(*map(_quoted, pair)) for pair in added]
            + [detach.format(*map(_quoted, pair)) for pair in removed],
            while_open,
        )

    def catalogue(self):
        with database(self._folder / "library.db") as library:
            library.execute("ATTACH ? AS data", [str(self._folder / "data.db")])
            rows = library.execute(
                f"""SELECT filename, flags & {RATING_BITS}, coalesce(value, '') FROM images
                LEFT JOIN meta_data ON meta_data.id = images.id AND key = {TITLE_KEY}"""
            )
            photos = {name: Photo(set(), rating, title) for name, rating, title in rows}
            for name, keyword in library.execute(
                """SELECT filename, name FROM tagged_images JOIN images ON images.id = imgid
                JOIN data.tags ON tags.id = tagid WHERE name NOT LIKE 'darktable|%'"""
            ):
                photos[name].keywords.add(keyword)
        return photos

    def _session(self, statements, while_open=None):
        desktop = self._desktop
        desktop.configure("steps.lua", SCRIPT.format(statements="\n".join(statements)))
        (ready := desktop.home / "ready").unlink(missing_ok=True)
        arguments = "darktable", "-d", "control", "--luacmd", 'dofile("steps.lua")'
        with desktop.opened(*arguments) as process:
            eventually(lambda: desktop.times_logged("startup took"))
            desktop.focus("^darktable$")
            ready.touch()
            eventually(lambda: desktop.times_logged("script finished"))
            desktop.focus("^darktable$")
            if desktop.windows(CHANGED_SIDECARS):
                dialog = desktop.focus(CHANGED_SIDECARS)
                desktop.click(dialog, *SELECT_ALL)
                desktop.click(dialog, *KEEP_THE_XMP_EDIT)
                desktop.click(dialog, *CLOSE)
                eventually(lambda: not desktop.windows(CHANGED_SIDECARS))
                desktop.focus("^darktable$")
            if while_open:
                while_open()
            desktop.xdotool("key", "ctrl+q")
            assert process.wait(120) == 0
        # It compares times in whole seconds, and would miss an export within this one.
        time.sleep(1)


def _quoted(text):
    return json.dumps(str(text), ensure_ascii=False)
