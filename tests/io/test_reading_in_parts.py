"""A decoder's process reads parts of a file through its parent, from a disk or a server."""

import io

import pytest

from annotate_dask.images.video import tags_and_length
from annotate_dask.io.files import OpenFile, to_url
from annotate_dask.io.isolation import isolated
from annotate_dask.sources.pictures import frames_of
from file_servers import PASSWORD
from videos import scene, write_video


@pytest.fixture
def video(served_folder):
    """Two scenes in 3 MB, most of which is padding."""
    path = write_video(served_folder / "photos/a.mp4", [scene(0), scene(1)])
    with path.open("ab") as file:
        file.write((3 << 20).to_bytes(4) + b"free" + bytes((3 << 20) - 8))
    return path


def test_a_video_on_a_server_has_the_same_frames(server, video):
    assert frames_of(to_url(server.url("photos/a.mp4", PASSWORD))) == frames_of(str(video))


def test_only_the_parts_that_are_needed_are_read(video):
    class Counting(io.FileIO):
        n_read = 0

        def read(self, size):
            self.n_read += size
            return super().read(size)

    with Counting(video) as file:
        assert isolated(tags_and_length, file=OpenFile(file, video.stat().st_size))[1] == 4
    assert 0 < file.n_read < 1 << 20


def test_a_lost_connection_is_not_blamed_on_the_video(video):
    class Failing(io.FileIO):
        def read(self, size):
            raise ConnectionResetError

    with Failing(video) as file, pytest.raises(ConnectionResetError):
        isolated(tags_and_length, file=OpenFile(file, video.stat().st_size))
