"""A photographer's folder: `coco-sample`, with the training photos' keywords in XMP sidecars."""

import shutil

import bench

SIDECAR = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:subject><rdf:Bag>{}</rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def make(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for split in ("train", "test"):
        for row in bench.read_rows(bench.DATA / f"coco-sample/{split}.csv"):
            photo = shutil.copyfile(row["image"], folder / row["image"].name)
            if split == "train" and row["keywords"]:
                items = "".join(f"<rdf:li>{word}</rdf:li>" for word in row["keywords"].split(";"))
                photo.with_suffix(".xmp").write_text(SIDECAR.format(items))
    return folder
