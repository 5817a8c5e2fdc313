"""Sidecars are written as they were previewed, whatever happens during the write."""

import shutil

import harness
from annotate_app.notebook import Library
from annotate_dask.export.results import Results
from annotate_dask.export.xmp.previews import SidecarPreview
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.snapshot.snapshot import Snapshot
from photo_files import bag, xmp


def test_changes_during_the_write_are_not_written(scenes, store, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number, name in enumerate("abc", start=1):
        shutil.copy(scenes / f"images/{3 * number:03}.jpg", photos / f"{name}.jpg")
    harness.tag(photos, store)
    preview = SidecarPreview(Results(Snapshot.open(store), Choice("all"), source=str(photos)))
    writing = preview.write()
    assert next(writing) == preview.outcomes[0]

    (photos / "b.jpg.xmp").write_bytes(theirs := xmp(bag("dc:subject", "Holiday")))
    Library(store).rename_word("sky", "heaven")
    second, third = writing
    assert second.action == "skipped"
    assert (photos / "b.jpg.xmp").read_bytes() == theirs
    assert third == preview.outcomes[2]
    assert "heaven" not in (photos / "c.jpg.xmp").read_text()
    assert preview.was_overtaken
