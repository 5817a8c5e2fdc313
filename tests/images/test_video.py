"""Choosing and decoding a video's frames, and refusing what is no whole video."""

import io
import shutil
import socket

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

from annotate_dask.errors import UnreadableImage
from annotate_dask.images import video
from annotate_dask.images.frame_ids import milliseconds
from annotate_dask.metadata.read import image_metadata
from annotate_dask.metadata.video_tags import video_tags
from annotate_dask.sources.pictures import decode_picture, file_shows, frames_of
from photo_files import exiftool
from videos import scene, write_video

SCENES = [scene(seed) for seed in range(10)]


def difference(rgb, image):
    return np.abs(rgb.astype(int) - np.asarray(image)).mean()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("one-keyframe.mp4", {"g": "1000", "sc_threshold": "0"}),
        ("one-frame-a-second.mkv", {"rate": 1}),
        ("camera-trap.AVI", {}),
        ("camcorder.MTS", {"g": "30", "sc_threshold": "0"}),
        ("a.webm", {}),
        ("a.mpg", {"rate": 25}),
        ("a.wmv", {}),
    ],
)
def test_each_scene_gets_one_frame_at_its_own_time(tmp_path, name, options):
    url = str(write_video(tmp_path / name, SCENES, **options))
    frames = sorted(frames_of(url), key=milliseconds)
    assert [milliseconds(frame) // 2000 for frame in frames] == list(range(10))
    for frame, expected in zip(frames, SCENES, strict=True):
        assert difference(decode_picture(url, frame, None).rgb, expected) < 8


def test_a_small_visitor_earns_a_frame_but_a_fade_in_and_a_still_scene_do_not(tmp_path):
    visited = SCENES[0].copy()
    ImageDraw.Draw(visited).ellipse((40, 30, 52, 40), "white")
    shots = [Image.new("RGB", visited.size), *[SCENES[0]] * 3, visited, *[SCENES[0]] * 3]
    typical, other = map(milliseconds, frames_of(str(write_video(tmp_path / "a.mp4", shots))))
    assert typical // 2000 in (1, 2, 3, 5, 6, 7)
    assert other // 2000 == 4


def test_an_hour_gives_a_limited_number_of_different_frames(tmp_path):
    short = write_video(tmp_path / "short.mp4", [scene(n) for n in range(53)], 1, rate=2, g="2")
    with av.open(tmp_path / "hour.mp4", "w") as hour, av.open(short) as part:
        stream, packets = hour.add_stream_from_template(part.streams[0]), list(part.demux())[:-1]
        time_base = packets[0].time_base
        for start in range(0, 3600, 53):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = (int(t + start / time_base) for t in (packet.pts, packet.dts))
                copy.stream, copy.time_base, copy.is_keyframe = (
                    stream,
                    time_base,
                    packet.is_keyframe,
                )
                hour.mux(copy)
    with open(tmp_path / "hour.mp4", "rb") as file:
        times = list(map(milliseconds, video.choose_frames(file)))
    assert len(times) == video.MOST_FRAMES
    assert len({time // 1000 % 53 for time in times}) == len(times)


@pytest.mark.parametrize(("turn", "transposed"), [(90, 2), (180, 3), (-90, 4)])
def test_a_video_is_shown_upright(tmp_path, turn, transposed):
    url = str(write_video(tmp_path / "a.mov", SCENES[:1], turn=turn))
    picture, expected = (
        decode_picture(url, frames_of(url)[0], None),
        SCENES[0].transpose(transposed),
    )
    assert (picture.width, picture.height) == expected.size
    assert difference(picture.rgb, expected) < 8


def test_ids_outlast_a_new_name_and_new_tags_but_not_another_video(tmp_path):
    path = write_video(tmp_path / "a.mp4", SCENES[:2])
    frames, tagged = frames_of(str(path)), shutil.copy(path, tmp_path / "b.mp4")
    exiftool("-overwrite_original", "-Subject=sea", "-Microsoft:Category=Zürich", tagged)
    assert frames_of(str(tagged)) == frames
    assert image_metadata(video_tags(str(tagged)).exif).keywords == ("sea", "Zürich")

    write_video(path, [SCENES[0], SCENES[2]])
    assert set(frames_of(str(path))).isdisjoint(frames)
    write_video(path, SCENES[3:5])
    assert not file_shows(str(path), frames[0])
    with pytest.raises(UnreadableImage, match="changed"):
        decode_picture(str(path), frames[0], None)


def test_a_phones_tags_are_read(tmp_path):
    tags = {
        "creation_time": "2021-01-01T04:30:00Z",
        "com.apple.quicktime.creationdate": "2020-12-31T23:30:00-0500",
        "com.apple.quicktime.make": "Apple",
        "com.apple.quicktime.model": "iPhone 12",
        "com.apple.quicktime.keywords": "Café,fireworks",
        "com.apple.quicktime.title": "New Year’s Eve",
    }
    path = write_video(tmp_path / "a.mov", SCENES[:1], tags=tags)
    found = image_metadata(video_tags(str(path)).exif)
    assert found.keywords == ("Café", "fireworks")
    assert found.details[:4] == ("2020-12-31", "Apple iPhone 12", None, "New Year’s Eve")
    assert found.taken_at == "2020-12-31T23:30:00-05:00"


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize(("share", "reason"), [(0, "empty"), (0.002, "header"), (0.6, "truncated")])
def test_a_video_that_is_cut_short_is_refused(tmp_path, name, share, reason):
    data = write_video(path := tmp_path / name, SCENES, rate=2).read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(UnreadableImage, match=reason):
        frames_of(str(path))


def test_an_mp4_that_lacks_only_its_last_bytes_is_refused(tmp_path):
    data = write_video(tmp_path / "a.mp4", SCENES[:2]).read_bytes()
    with pytest.raises(UnreadableImage, match="last frames are missing"):
        video.choose_frames(io.BytesIO(data[:-5]))


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile private.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nfile://{folder}/private.mp4\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nhttp://127.0.0.1:{port}/a.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_under_a_videos_name_opens_nothing(tmp_path, monkeypatch, text):
    write_video(tmp_path / "private.mp4", SCENES[:1])
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        playlist = text.format(folder=tmp_path, port=server.getsockname()[1])
        with pytest.raises(UnreadableImage, match="not a video"):
            video.choose_frames(io.BytesIO(playlist.encode()))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
