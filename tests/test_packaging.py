import email
import subprocess
import sys
import zipfile
from pathlib import Path


def test_the_wheel_holds_four_packages_with_their_data_and_needs_no_torch(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = wheel.namelist()
        metadata = email.message_from_bytes(
            wheel.read(next(n for n in names if n.endswith("METADATA")))
        )
    packages = {name.partition("/")[0] for name in names if ".dist-info" not in name}
    assert packages == {"annotate_app", "annotate_dask", "annotate_flows", "annotate_storage"}
    assert "annotate_dask/evaluation/report/report.html.jinja" in names
    assert "annotate_dask/cluster/dask.yaml" in names
    web = Path(__file__).parents[1] / "app/annotate_app/web"
    files = (path for path in web.rglob("*.*") if path.suffix != ".pyc")
    assert {path.relative_to(web.parents[1]).as_posix() for path in files} <= set(names)
    required = [line for line in metadata.get_all("Requires-Dist") if "extra ==" not in line]
    assert len(required) > 10
    assert not [line for line in required if line.startswith(("torch", "transformers"))]
