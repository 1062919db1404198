"""Leaves with capture times."""

from datetime import datetime, timedelta

from PIL import ExifTags, Image

START = datetime(2024, 5, 1, 9)


def in_bursts(leaves, root, in_name):
    """Each class has a shot every 20 seconds, and a pause of two hours after every third."""
    for folder in sorted(leaves.iterdir()):
        (root / folder.name).mkdir(parents=True)
        for number, file in enumerate(sorted(folder.iterdir())):
            taken = START + timedelta(hours=2 * (number // 3), seconds=20 * (number % 3))
            exif, name = Image.Exif(), f"{taken:%Y%m%d_%H%M%S}" if in_name else file.stem
            if not in_name:
                text = f"{taken:%Y:%m:%d %H:%M:%S}"
                exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: text}
            Image.open(file).save(root / folder.name / f"{name}.png", exif=exif)
    return root
