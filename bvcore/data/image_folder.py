"""Images that lie in one folder per class."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from bvcore.data.partition import Purpose, random_stream
from bvcore.errors import BvcoreError

_HELD_OUT = 5  # without a test folder, one image in this many goes into the test set


def image_files(folder: Path) -> list[Path]:
    """Leaves out hidden files and whatever is not an image, such as ``Thumbs.db``."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    found = (path for child in folder.iterdir() if child.is_dir() for path in child.rglob("*"))
    return sorted(
        path
        for path in found
        if path.suffix.lower() in suffixes and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def _pixels(path: Path, side: int | None) -> np.ndarray:
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith(("I", "F")):
                raise BvcoreError(f"{path} has more than 8 bits a channel. Save such images as arrays in an .npz file.")
            image = image.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise BvcoreError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from None
    return np.asarray(ImageOps.fit(image, (side, side)) if side else image)


def read_classes(folder: Path, side: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Images (examples, 3, height, width), and the names of the folders that they lie in."""
    files = image_files(folder)
    if not files:
        raise BvcoreError(f"{folder} holds no images. Put them in one folder per class, such as {folder / 'cat'}.")
    images = []
    for path in files:
        images.append(_pixels(path, side))
        if images[-1].shape != images[0].shape:
            raise BvcoreError(f"{path} and {files[0]} differ in size. Set dataset.image_size to scale all images.")
    return np.stack(images).transpose(0, 3, 1, 2), np.array([path.relative_to(folder).parts[0] for path in files])


def read_folder(folder: Path, side: int | None) -> dict[str, np.ndarray]:
    """From ``train/<class>/`` and ``test/<class>/`` (or ``val/``), or else from ``<class>/``."""
    train = folder / "train" if (folder / "train").is_dir() else folder
    tests = [folder / name for name in ("test", "val", "valid", "validation") if (folder / name).is_dir()]
    if tests and train == folder:
        raise BvcoreError(f"{folder} has {tests[0].name}/ but no train/. Put the training images in train/<class>/.")
    x, y = read_classes(train, side)
    if tests:
        test_x, test_y = read_classes(tests[0], side)
    else:
        test, pool = np.split(random_stream(Purpose.HOLD_OUT).permutation(len(y)), [len(y) // _HELD_OUT])
        x, y, test_x, test_y = x[pool], y[pool], x[test], y[test]
    return {"train_x": x, "train_y": y, "test_x": test_x, "test_y": test_y}
