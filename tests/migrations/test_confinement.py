"""Only the `migrations` packages know that there were other formats and releases."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from annotate_storage import Store
from annotate_storage.catalogue import Catalogue
from annotate_storage.records import Record
from annotate_storage.schema import Manifest

ROOT = Path(__file__).parents[2]
PACKAGES = ("storage/annotate_storage", "annotate_dask", "flows/annotate_flows", "app/annotate_app")
OLD_FORMAT = re.compile(
    r"""
    formats?[\s_#-]*\d                                   # format 1, _FORMAT_2_NOTE
    | \bformat["'\]]*\s*(==|!=|<=?|>=?|\sin\s)\s*[(\[{]?\d   # manifest.format == 1
    | (?<![\d.])0\.\d+\.\d+(?![\d.]*\d)                  # 0.2.0, but no address
    | \b(earlier|older|old|previous|first)[\s_#]+(releases?|formats?|form)\b
    | legacy
    """,
    re.IGNORECASE | re.VERBOSE,
)


def test_no_other_module_names_an_old_format_or_release():
    modules = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    assert len(modules) > 100
    mentions = [
        f"{path.relative_to(ROOT)}: {match[0]}"
        for path in modules
        if "migrations" not in path.relative_to(ROOT).parts
        for match in OLD_FORMAT.finditer(path.read_text(encoding="utf-8"))
    ]
    assert mentions == []


@pytest.mark.parametrize(
    "text",
    [
        "A store of format\n    1 has none.",
        "def is_of_format_1(self):",
        "if manifest.format < 3:",
        'if stored["format"] in (1, 2):',
        "It had this id in 0.1.0.",
        "# Earlier releases left these open.",
    ],
)
def test_a_mention_is_recognised(text):
    assert OLD_FORMAT.search(text)


@pytest.mark.parametrize("text", ['image.format == "PNG"', "127.0.0.1", "0.0.0.0", "old versions"])
def test_other_text_is_no_mention(text):
    assert not OLD_FORMAT.search(text)


def test_opening_a_store_of_todays_format_imports_no_adapter(tmp_path):
    store = Store.at(tmp_path)
    Catalogue(store, None).write("empty")
    Record(store, "indexes/empty").write({}, {"parts": [], "model": "none"})
    store.publish(Manifest(catalogue="empty", index="empty"))
    program = """if True:
        import sys
        from annotate_dask.snapshot.collection import Collection
        from annotate_dask.snapshot.snapshot import Snapshot

        print(len(Collection(Snapshot.open(sys.argv[1])).files))
        print([name for name in sys.modules if name.startswith("annotate_storage.migrations")])
    """
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert output.splitlines() == ["0", "[]"]
