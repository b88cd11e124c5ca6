"""The published data sets, read from their official files."""

import gzip
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
from torchvision import datasets

from macso_lib._files import atomic
from macso_lib.training.datasets._download import Remote, data_folder, fetch
from macso_lib.training.datasets._folder import SIDE, is_image, pixels, progress, read_image
from macso_lib.training.datasets._npz import FORMAT, Arrays, read_npz
from macso_lib.training.datasets._splits import Dataset, Split, canonical

# These checksums are quoted from other projects' loaders; we have not recomputed them.
REMOTES = {
    "tiny-imagenet": Remote(
        "https://cs231n.stanford.edu/tiny-imagenet-200.zip",
        "md5",
        "90528d7ca1a48142e341f4ef8d21d0de",
        "250 MB",
    ),
    "mendeley": Remote(
        "https://data.mendeley.com/public-files/datasets/rscbjbr9sj/files/"
        "f12eaf6d-6023-432f-acc9-80c9d7393433/file_downloaded",
        "sha256",
        "13efc055629733dbab07877f8b3c9f81097840dbcdaa326a8542322c2281ce36",
        "1.2 GB",
        name="ChestXRay2017.zip",
    ),
    "pneumoniamnist": Remote(
        "https://zenodo.org/records/10519652/files/pneumoniamnist.npz",
        "md5",
        "28209eda62fecd6e6a2d98b1501bb15f",
        "4 MB",
    ),
    "cifar10-c": Remote(
        "https://zenodo.org/record/2535967/files/CIFAR-10-C.tar",
        "md5",
        "56bf5dcef84df0e2308c6dcbcbbd8499",
        "3 GB",
    ),
    "cifar100-c": Remote(
        "https://zenodo.org/record/3555552/files/CIFAR-100-C.tar",
        "md5",
        "11f0ed0f1191edbf9fa23466ae6021d3",
        "3 GB",
    ),
    "tiny-imagenet-c": Remote(
        "https://zenodo.org/record/8206060/files/Tiny-ImageNet-C.tar",
        "md5",
        "f9c9a9dbdc11469f0b850190f7ad8be1",
        "1.8 GB",
    ),
}
_CORRUPTED_SHAPES = {
    "cifar10": (10, 3, 32, 32),
    "cifar100": (100, 3, 32, 32),
    "tiny-imagenet": (200, 3, 64, 64),
}
# The benchmark's mean is over these 15. The CIFAR archives hold four more.
_BENCHMARK = (
    "gaussian_noise shot_noise impulse_noise defocus_blur glass_blur motion_blur zoom_blur snow "
    "frost fog brightness contrast elastic_transform pixelate jpeg_compression"
)


def read_idx(path: Path) -> np.ndarray:
    """A gzipped IDX file of bytes: the fourth byte counts the dimensions, whose sizes follow."""
    data = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _fashion_mnist(download: bool) -> Arrays:
    source = datasets.FashionMNIST
    arrays = {"classes": np.array(source.classes)}
    for name, md5 in source.resources:  # such as t10k-images-idx3-ubyte.gz
        path = fetch(Remote(source.mirrors[0] + name, "md5", md5, "30 MB in 4 files"), download)
        split, part = name.replace("t10k", "test").split("-")[:2]
        arrays[f"{split}_{part}"] = read_idx(path)
    return arrays


def _cifar(source: type[datasets.CIFAR10], download: bool) -> Arrays:
    archive = fetch(Remote(source.url, "md5", source.tgz_md5, "170 MB"), download)
    with TemporaryDirectory() as folder:
        datasets.utils.extract_archive(archive, folder)
        train, test = source(folder, train=True), source(folder, train=False)
    return {
        "train_images": train.data,
        "train_labels": np.array(train.targets),
        "test_images": test.data,
        "test_labels": np.array(test.targets),
        "classes": np.array(train.classes),
    }


def _svhn(download: bool) -> Arrays:
    arrays = {}
    for split in ("train", "test"):
        url, _, md5 = datasets.SVHN.split_list[split]
        path = fetch(Remote(url, "md5", md5, "250 MB in 2 files"), download)
        part = datasets.SVHN(path.parent, split)  # which turns the files' label 10 into the digit 0
        arrays[f"{split}_images"] = part.data.transpose(0, 2, 3, 1)
        arrays[f"{split}_labels"] = part.labels
    return arrays


def _decode(archive: ZipFile, split: str, labels: dict[str, int], mode: str, side: int) -> Arrays:
    """One split, from the label of each of its files."""
    images = (read_image(BytesIO(archive.read(name)), name) for name in progress(list(labels)))
    return {
        f"{split}_images": np.stack([pixels(image, mode, (side, side)) for image in images]),
        f"{split}_labels": np.array(list(labels.values())),
    }


def _labelled(archive: ZipFile, folder: str, classes: list[str]) -> dict[str, int]:
    """The label of each image under FOLDER/CLASS/."""
    names = (name for name in archive.namelist() if name.startswith(folder))
    return {n: classes.index(n.split("/")[2]) for n in names if is_image(PurePosixPath(n))}


def _tiny_imagenet(download: bool) -> Arrays:
    top = "tiny-imagenet-200"
    with ZipFile(fetch(REMOTES["tiny-imagenet"], download)) as archive:

        def table(name: str) -> list[list[str]]:
            lines = archive.read(f"{top}/{name}").decode("utf-8").splitlines()
            return [line.split("\t") for line in lines]

        wnids = sorted(row[0] for row in table("wnids.txt"))
        words = {row[0]: row[1].split(",")[0] for row in table("words.txt")}
        # The official test images have no labels, so `val` serves as the test set.
        rows = table("val/val_annotations.txt")
        test = {f"{top}/val/images/{name}": wnids.index(wnid) for name, wnid, *_box in rows}
        return {
            **_decode(archive, "train", _labelled(archive, f"{top}/train/", wnids), "RGB", 64),
            **_decode(archive, "test", test, "RGB", 64),
            "classes": np.array([f"{wnid} {words[wnid]}" for wnid in wnids]),
        }


def _mendeley(download: bool) -> Arrays:
    arrays = {"classes": np.array(["normal", "pneumonia"])}
    with ZipFile(fetch(REMOTES["mendeley"], download)) as archive:
        for split in ("train", "test"):
            labels = _labelled(archive, f"chest_xray/{split}/", ["NORMAL", "PNEUMONIA"])
            arrays |= _decode(archive, split, labels, "L", SIDE)
    return arrays


_READERS = {
    "fashion-mnist-full": _fashion_mnist,
    "cifar10": lambda download: _cifar(datasets.CIFAR10, download),
    "cifar100": lambda download: _cifar(datasets.CIFAR100, download),
    "svhn": _svhn,
    "tiny-imagenet": _tiny_imagenet,
    "mendeley": _mendeley,
}


def read_official(name: str, download: bool) -> Arrays:
    """Decode the official files, and keep the result as NAME.npz so that this happens once."""
    if name == "pneumoniamnist":  # published as just such a file
        return read_npz(fetch(REMOTES[name], download))
    arrays = _READERS[name](download)
    path = data_folder() / f"{name}.npz"
    # A full or read-only folder only means decoding again next time.
    with suppress(OSError), atomic(path) as partial, partial.open("wb") as file:
        np.savez(file, format=FORMAT, **arrays)  # type: ignore[arg-type]
    return arrays


def read_corrupted(dataset: Dataset, download: bool) -> Iterator[tuple[str, int, Split]]:
    """The published -C set of `dataset`. The archive is found and checked before iterating."""
    if dataset.name not in _CORRUPTED_SHAPES:
        raise ValueError(
            f"Only cifar10, cifar100 and tiny-imagenet have official corruptions; got "
            f"{dataset.name!r}. 'generated' corruptions work on any data set."
        )
    found = len(dataset.classes), *dataset.test.images.shape[1:]
    if found != (expected := _CORRUPTED_SHAPES[dataset.name]):  # a user's file of the same name
        raise ValueError(
            f"The official corruptions of {dataset.name} need (classes, channels, height, width) = "
            f"{expected}; got {found}."
        )
    path = fetch(REMOTES[f"{dataset.name}-c"], download)
    return _tiny_imagenet_c(path) if dataset.name == "tiny-imagenet" else _cifar_c(path)


def _read(archive: tarfile.TarFile, member: tarfile.TarInfo) -> BytesIO:
    file = archive.extractfile(member)
    assert file is not None  # only folders give None
    return BytesIO(file.read())


def _cifar_c(path: Path) -> Iterator[tuple[str, int, Split]]:
    """CORRUPTION.npy holds the test set five times over, mildest first, as does labels.npy."""
    with tarfile.open(path) as archive:
        members = {PurePosixPath(member.name).name: member for member in archive}
        labels = np.split(np.load(_read(archive, members["labels.npy"])), 5)
        for name in _BENCHMARK.split():
            images = np.split(np.load(_read(archive, members[f"{name}.npy"])), 5)
            for s in range(5):
                yield name, s + 1, canonical(images[s], labels[s])


def _tiny_imagenet_c(path: Path) -> Iterator[tuple[str, int, Split]]:
    """CORRUPTION/SEVERITY/WNID/*.JPEG, read in place: unpacked, it is 750,000 files."""
    with tarfile.open(path) as archive:
        groups: dict[tuple[str, ...], list[tarfile.TarInfo]] = {}
        for member in archive:
            if is_image(file := PurePosixPath(member.name)):
                groups.setdefault(file.parts[-4:-2], []).append(member)
        for name in _BENCHMARK.split():
            for severity in range(1, 6):
                members = groups[name, str(severity)]
                images = [
                    pixels(read_image(_read(archive, m), m.name), "RGB", (64, 64)) for m in members
                ]
                _, labels = np.unique([m.name.split("/")[-2] for m in members], return_inverse=True)
                yield name, severity, canonical(np.stack(images), labels)
