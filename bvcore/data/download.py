"""Downloads and checksums."""

import logging
import shutil
import tarfile
from collections.abc import Mapping
from pathlib import Path

import pooch

from bvcore.errors import BvcoreError
from bvcore.files import is_present, replacing

logger = logging.getLogger(__name__)


def damaged(path: Path) -> BvcoreError:
    return BvcoreError(
        f"{path} is truncated or damaged: its checksum is not the publisher's. "
        "Replace it, or delete it and it is fetched again. (The setting data_dir names the folder.)"
    )


def download(url: str, path: Path, checksum: str, mirror: str | None, lacking: str = "") -> None:
    """Fetch ``url`` to ``path``, which appears only once its checksum holds."""
    url = f"{mirror.rstrip('/')}/{path.name}" if mirror else url
    logger.info("Downloading %s", url)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        pooch.retrieve(url, checksum, path.name, path.parent, downloader=pooch.HTTPDownloader(timeout=60))
    except (OSError, ValueError) as error:  # the errors of requests are OSErrors
        cause = "it arrived damaged" if "hash" in str(error) else type(error).__name__
        raise BvcoreError(
            f"{lacking}Could not download {url} ({cause}). Fetch it by other means and save it as {path.absolute()}, "
            "or point data_dir at a folder that has the data."
        ) from error


def ensure_extracted(
    url: str, checksum: str, members: Mapping[str, str], data_dir: Path, mirror: str | None, advice: str = ""
) -> None:
    """See that ``members`` (path in the archive: md5) lie intact under ``data_dir``. Needs no network if they do."""
    archive = data_dir / url.rpartition("/")[2]
    if missing := {name for name in members if not is_present(data_dir / name)}:
        if not archive.exists():
            download(url, archive, checksum, mirror, f"{data_dir / min(missing)} is missing{advice}. ")
        elif pooch.file_hash(str(archive), checksum.partition(":")[0]) != checksum.partition(":")[2]:
            raise damaged(archive)
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.name in missing and (source := tar.extractfile(member)):
                    with replacing(data_dir / member.name) as target:
                        shutil.copyfileobj(source, target)
    for name, expected in members.items():
        if pooch.file_hash(str(data_dir / name), "md5") != expected:
            raise damaged(data_dir / name)
