"""Videos among coco-sample's photos: which is found, at what moment, and what an hour costs.

It needs the videos in the folder `samples` of ANNOTATE_DATA.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import av
import numpy as np
from PIL import Image, ImageOps

import bench
from annotate_dask.images import video
from annotate_dask.search.ranking import Ranking
from trials import Trial

#: The sentences are model-labelled. They were written from the videos' content.
SAMPLES = {
    "bottle-detection.mp4": "plastic water bottles standing on a white table",
    "car-detection.mp4": "cars driving through a car park, seen from above",
    "gesture.mkv": "a man in a black hoodie making a sign with his hands",
}
N_TOURS, N_SCENES, SECONDS, RATE, SIZE = 3, 10, 2, 10, (480, 360)


def write_tour(path, photos):
    """A video that shows each photo in turn."""
    with av.open(path, "w") as file:
        stream = file.add_stream(
            "libx264", RATE, {"preset": "veryfast"}, width=SIZE[0], height=SIZE[1]
        )
        for photo in photos:
            with Image.open(photo) as image:
                scene = ImageOps.pad(image.convert("RGB"), SIZE)
            for _ in range(SECONDS * RATE):
                file.mux(stream.encode(av.VideoFrame.from_image(scene)))
        file.mux(stream.encode())
    return path


def write_repeated(path, sample, seconds):
    """A sample's packets over and over, without decoding them."""
    with av.open(path, "w") as long:
        for start in range(0, seconds, 40):
            with av.open(sample) as short:
                own = short.streams.video[0]
                stream = long.streams[0] if long.streams else long.add_stream_from_template(own)
                for packet in short.demux(own):
                    if packet.size:
                        shift = int(start / own.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        long.mux(packet)
    return path


def cost_of(path):
    """What choosing and decoding a video's frames takes, in a process of its own."""
    started = time.process_time()
    with open(path, "rb") as file:
        frames = video.choose_frames(file)
    for frame in frames:
        with open(path, "rb") as file:
            video.decode_frame(file, frame, 448)
    return len(frames), time.process_time() - started, bench.peak_bytes() / 2**20


def rank_and_time(collection, text, path):
    hits = Ranking(collection, f'"{text}"').hits(len(collection.files))
    return next((rank, hit.time) for rank, hit in enumerate(hits, 1) if hit.path == str(path))


if __name__ == "__main__":
    samples, folder = bench.DATA / "samples", bench.WORK / "videos"
    folder.mkdir(parents=True, exist_ok=True)
    captions = {}
    for row in bench.read_rows(bench.DATA / "coco-sample/captions.csv"):
        captions.setdefault(row["image"], row["caption"].replace('"', ""))
    drawn = np.random.default_rng(0).choice(list(captions), (N_TOURS, N_SCENES), replace=False)
    tours = {write_tour(folder / f"tour{n}.mp4", own): own for n, own in enumerate(drawn)}
    with bench.flows() as flows:
        trial = Trial(flows, "coco")
        unlabelled = [*trial.test, *tours, *(samples / name for name in SAMPLES)]
        trial.learn("run", trial.train | dict.fromkeys(map(str, unlabelled), ()))
    collection = trial.open()
    rows = [
        [name, text, *map(str, rank_and_time(collection, text, samples / name))]
        for name, text in SAMPLES.items()
    ]
    bench.print_table("Among 468 photos", ["Video", "Sentence", "Rank", "Second"], rows)
    for path, photos in tours.items():
        times = [rank_and_time(collection, captions[photo], path)[1] for photo in photos]
        n_right = sum(own // SECONDS == number for number, own in enumerate(times))
        print(f"{path.name}: a caption finds its scene's time for {n_right} of {N_SCENES}")

    rows = []
    for seconds in (40, 3600):
        path = write_repeated(folder / f"{seconds}.mp4", samples / "bottle-detection.mp4", seconds)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            cost = process.submit(cost_of, path).result()
        rows.append([f"{n:.3g}" if n < 100 else f"{n:.0f}" for n in (seconds, *cost)])
        path.unlink()
    bench.print_table("Cost", ["Seconds of video", "Frames", "CPU seconds", "Peak MiB"], rows)
