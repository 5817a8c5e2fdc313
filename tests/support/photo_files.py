"""Photos as cameras and photo programs leave them."""

import io
import json
import subprocess
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from servers import program


def exiftool(*arguments):
    lines = "\n".join(map(str, ["-q", "-overwrite_original", *arguments]))
    done = subprocess.run(
        [program("exiftool"), "-@", "-"], input=lines.encode(), capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def write_tags(changes):
    """`changes` maps each file to ExifTool's assignments for it."""
    commands = [["-q", "-overwrite_original", *tags, path] for path, tags in changes.items()]
    exiftool(*[argument for command in commands for argument in (*command, "-execute")][:-1])


def read_tags(*paths):
    """Each file's XMP fields, all as lists."""
    found = json.loads(exiftool("-json", "-xmp:all", "-warning", *paths))
    return {
        tags.pop("SourceFile"): {k: v if isinstance(v, list) else [v] for k, v in tags.items()}
        for tags in found
    }


def xmp(*fields):
    """A sidecar with the elements `fields`."""
    return f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/" xmlns:digiKam="http://www.digikam.org/ns/1.0/"
    xmlns:mediapro="http://ns.iview-multimedia.com/mediapro/1.0/"
    xmlns:acdsee="http://ns.acdsee.com/iptc/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
    xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/"
    xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" crs:Exposure2012="+0.35">
   {"".join(fields)}
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


def bag(name, *items):
    inner = "".join(f"<rdf:li>{escape(item)}</rdf:li>" for item in items)
    return f"<{name}><rdf:Bag>{inner}</rdf:Bag></{name}>" if items else ""


def acdsee(categories):
    return f"<acdsee:categories>{escape(categories)}</acdsee:categories>"


def dng(rgb, orientation=1, packet=b"", *, preview=True):
    """A RAW file whose sensor saw only grey, or else `rgb`, with `rgb` as its preview."""
    tags = [
        (50706, "B", 4, (1, 4, 0, 0)),
        (271, "s", 0, "Test"),
        (272, "s", 0, "Camera"),
        (274, "H", 1, orientation),
        *([(700, "B", len(packet), packet)] if packet else []),
    ]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 255)]
    sensor = np.full((2 * rgb.shape[0], 2 * rgb.shape[1]), 128, np.uint16)
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        if preview:
            tiff.write(rgb, subfiletype=1, subifds=1, extratags=tags, metadata=None)
        else:
            for row, column in np.ndindex(2, 2):
                sensor[row::2, column::2] = rgb[..., row + column]
        tiff.write(
            sensor, photometric="cfa", extratags=mosaic + tags * (not preview), metadata=None
        )
    return file.getvalue()
