"""Images that lie in one folder per class."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from stat import S_ISDIR

import numpy as np
from PIL import Image, ImageOps

from bvcore.data.partition import Purpose, random_stream
from bvcore.data.targets import composed
from bvcore.errors import BvcoreError

_HELD_OUT = 5  # without a test folder, one image in this many goes into the test set
_TRAIN_NAMES, _TEST_NAMES = ("train", "training"), ("test", "testing", "val", "valid", "validation")
_LIKE_A_PART = re.compile("(?i:(?<![a-z])(train|test|val))|Train|Test")
# Pictures that Pillow cannot read. They get a message, as leaving them out would shrink the data unseen.
_OTHER_PICTURES = re.compile(r"\.(hei[cf]|hif|avif|jxl|exr|dcm|dicom|dng|cr[23]|nef|arw|raf|orf|rw2)", re.IGNORECASE)


def _files_within(folder: Path, own: bool = True) -> Iterator[Path]:
    """Follows links. A glob would pass over whatever it cannot reach, and so lose whole classes."""
    for path in folder.iterdir():
        if not path.name.startswith((".", "@eaDir")):  # in the second, a Synology server keeps thumbnails
            if S_ISDIR(path.stat().st_mode):
                yield from _files_within(path)
            elif own:
                yield path


def image_files(folder: Path) -> list[Path]:
    """Leaves out hidden files and whatever is not an image, such as ``Thumbs.db``."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    try:
        paths = list(_files_within(folder, own=False))
    except OSError as error:
        raise BvcoreError(
            f"{error.filename} cannot be read ({error.strerror}). Mend the link or the permissions, or remove it."
        ) from None
    readable = {path for path in paths if path.suffix.lower() in suffixes}
    others = {path.with_suffix(""): path for path in paths if _OTHER_PICTURES.fullmatch(path.suffix)}
    for path in readable if others else ():  # such as a converted copy
        others.pop(path.with_suffix(""), None)
    return sorted({*readable, *others.values()}, key=lambda path: (composed(str(path)).split("/"), path))


def _is_all_alpha(image: Image.Image) -> bool:
    ranges = np.ptp(np.asarray(image.convert("RGBA")).reshape(-1, 4), axis=0)
    return bool(ranges[3] and not ranges[:3].any())


def _pixels(path: Path, side: int | None) -> np.ndarray:
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith(("I", "F")):
                raise BvcoreError(f"{path} has more than 8 bits a channel. Save such images as arrays in an .npz file.")
            if image.has_transparency_data and _is_all_alpha(image):
                raise BvcoreError(
                    f"{path} is drawn in one colour on a transparent ground, so it is blank without its transparency. "
                    "Save such images on an opaque ground."
                )
            image = image.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise BvcoreError(f"{path} cannot be read as an image ({error}). Convert or remove it.") from None
    return np.asarray(ImageOps.fit(image, (side, side)) if side else image)


def read_classes(folder: Path, side: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Images (examples, 3, height, width), and the names of the folders that they lie in."""
    files = image_files(folder)
    if not files:
        raise BvcoreError(f"{folder} holds no folders of images. Make one for each class, such as {folder / 'cat'}.")
    images = []
    for path in files:
        images.append(_pixels(path, side))
        if images[-1].shape != images[0].shape:
            raise BvcoreError(f"{path} and {files[0]} differ in size. Set dataset.image_size to scale all images.")
    classes = [composed(path.relative_to(folder).parts[0]) for path in files]
    return np.stack(images).transpose(0, 3, 1, 2), np.array(classes)


def _require_classes(folder: Path) -> None:
    """Folders that hold subfolders of the same names may as well be parts, and those the classes."""
    places = {path.parent.relative_to(folder).parts for path in image_files(folder)}
    pairs = {(place[0], place[-1]) for place in places if len(place) > 1}
    repeated = sorted(name for name, times in Counter(inner for _, inner in pairs).items() if times > 1)
    if len(repeated) > 1:
        raise BvcoreError(
            f"{folder}: several folders hold {repeated[0]}/ and {repeated[1]}/, so which are the classes? Lay the "
            "images out as train/<class>/ and test/<class>/. If the outer folders are classes, move them into train/."
        )


def _parts(folder: Path) -> tuple[Path, Path | None]:
    """The folders that hold the classes to train on and to test on."""
    children = {child.name.lower(): child for child in sorted(folder.iterdir()) if child.is_dir()}
    # A class may be called train, but then it holds no classes.
    train = next((children[name] for name in _TRAIN_NAMES if name in children and image_files(children[name])), folder)
    if test := next((children[name] for name in _TEST_NAMES if name in children), None):
        if train == folder:
            raise BvcoreError(f"{folder} has {test.name}/ but no train/<class>/. Put the training images there.")
        return train, test
    for child in children.values():
        if child != train and (train != folder or _LIKE_A_PART.search(child.name)) and image_files(child):
            raise BvcoreError(
                f"{folder}: {child.name}/ looks like a part of the data, with classes of its own. Call the parts "
                "train/ and test/. If it is a class, move its images out of its subfolders."
            )
    if train == folder:
        _require_classes(folder)
    return train, None


def read_folder(folder: Path, side: int | None) -> dict[str, np.ndarray]:
    """From ``train/<class>/`` and ``test/<class>/`` (or ``val/``), or else from ``<class>/``."""
    train_folder, test_folder = _parts(folder)
    x, y = read_classes(train_folder, side)
    if test_folder:
        test_x, test_y = read_classes(test_folder, side)
    else:
        test, pool = np.split(random_stream(Purpose.HOLD_OUT).permutation(len(y)), [len(y) // _HELD_OUT])
        x, y, test_x, test_y = x[pool], y[pool], x[test], y[test]
    return {"train_x": x, "train_y": y, "test_x": test_x, "test_y": test_y}
