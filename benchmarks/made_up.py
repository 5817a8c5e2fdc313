"""A made-up archive of any size, and stand-ins for the networks.

A photo is a 16-pixel JPEG with a date and a camera: three words' patterns, under noise. The
stand-ins have seeded random weights. SigLIP's vectors and those of the vector index are as wide as
the real ones, and DINOv2's a third as wide. A picture has only 16 patches and 4 regions.
"""

import io
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from bench import WORK

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
import tiny_networks

FILES_PER_FOLDER, WORDS_PER_PHOTO = 1000, 3
PACKET = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-'
    'syntax-ns#"><rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:subject>'
    "<rdf:Bag>{}</rdf:Bag></dc:subject></rdf:Description></rdf:RDF></x:xmpmeta>"
)


def stand_ins():
    """As settings."""
    sizes = tiny_networks.Sizes(128, 4, 64), tiny_networks.Sizes(768, 1, 64, side=2)
    return tiny_networks.write(WORK / "stand-ins", *sizes) | {"dinov2_patches": 16}


@dataclass(frozen=True)
class Archive:
    """One photo in `labelled_every` has its words as keywords."""

    root: Path
    n_words: int
    labelled_every: int = 10

    @cached_property
    def words(self):
        syllables = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
        drawn = np.random.default_rng(0).choice(syllables, (2 * self.n_words, 4))
        return list(dict.fromkeys(map("".join, drawn)))[: self.n_words]

    def fill(self, n_files):
        with ProcessPoolExecutor() as processes:
            list(processes.map(self.add_folder, range(n_files // FILES_PER_FOLDER), chunksize=10))

    def folder(self, number):
        return self.root / f"{2000 + number % 25}/roll {number:04}"

    def add_folder(self, number, *, with_keywords=True):
        if (folder := self.folder(number)).exists():
            return
        folder.mkdir(parents=True)
        rng, exif = np.random.default_rng([1, number]), Image.Exif()
        exif[0x0110] = f"Camera {number % 7}"
        exif.get_ifd(0x8769)[0x9003] = f"{2000 + number % 25}:06:01 12:00:00"
        header, odds = exif.tobytes(), 1 / (np.arange(self.n_words) + self.n_words / 50)
        shown = rng.choice(self.n_words, (FILES_PER_FOLDER, WORDS_PER_PHOTO), p=odds / odds.sum())
        # So that every word has an example.
        examples = shown[:: self.labelled_every]
        examples[:, 0] = (number * len(examples) + np.arange(len(examples))) % self.n_words
        for row, own in enumerate(shown):
            blocks = 128 + 28 * (self._patterns[own].sum(axis=0) + rng.normal(size=(8, 8, 3)))
            pixels = blocks.clip(0, 255).astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
            items = "".join(f"<rdf:li>{self.words[word]}</rdf:li>" for word in own)
            is_labelled = with_keywords and row % self.labelled_every == 0
            xmp = PACKET.format(items).encode() * is_labelled
            Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", exif=header, xmp=xmp)
            (folder / f"IMG_{row:04}.jpg").write_bytes(file.getvalue())

    @cached_property
    def _patterns(self):
        return np.random.default_rng(0).standard_normal((self.n_words, 8, 8, 3), np.float32)
