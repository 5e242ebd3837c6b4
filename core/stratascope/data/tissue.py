"""A cohort's images with their graphs: in memory, or in files that are mapped only while they are in use."""

import secrets
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any, Self

import numpy as np

from stratascope.data.graph import Graph

_ALIGNMENT = 64


@dataclass(frozen=True)
class Image:
    """One sample's cells in order of position, so that any range of them is a patch of tissue."""

    sample: int  # the store's number
    values: np.ndarray  # [cells, features], as imported; NaN where missing
    xy: np.ndarray
    cell: np.ndarray  # the store's number of each cell
    cell_type: np.ndarray  # codes; -1 where unknown
    graph: Graph

    def __len__(self) -> int:
        return len(self.xy)

    def load(self) -> Image:
        return self

    def among(self, keep: np.ndarray) -> Image:
        kept = (array[keep] for array in (self.values, self.xy, self.cell, self.cell_type))
        return Image(self.sample, *kept, graph=self.graph.among(keep))  # type: ignore[misc]


@dataclass(frozen=True)
class StoredImage:
    sample: int
    path: Path
    arrays: tuple[tuple[tuple[int, ...], str, int], ...]  # the shape, type and offset of each

    @classmethod
    def of(cls, image: Image, folder: Path, *, outlasting: bool = False) -> Self:
        """The file goes when the object does, unless it is to outlast it for another process."""
        path, layout = folder / secrets.token_hex(8), []
        with path.open("wb") as file:
            for array in (image.values, image.xy, image.cell, image.cell_type, image.graph.indptr, image.graph.indices):
                layout.append((array.shape, array.dtype.str, file.tell()))
                file.write(np.ascontiguousarray(array).data if array.size else b"")
                file.write(bytes(-file.tell() % _ALIGNMENT))
        stored = cls(image.sample, path, tuple(layout))
        if not outlasting:
            weakref.finalize(stored, path.unlink, missing_ok=True)
        return stored

    def __len__(self) -> int:
        return self.arrays[0][0][0]

    def load(self) -> Image:
        mapped = np.memmap(self.path, mode="c")
        values, xy, cell, cell_type, *csr = (np.ndarray(shape, kind, mapped, at) for shape, kind, at in self.arrays)
        return Image(self.sample, values, xy, cell, cell_type, Graph(*csr))


@dataclass(frozen=True)
class Features:
    """The names of what a tissue's images hold. Their values are the markers, or without any a 0/1 column a type."""

    markers: Sequence[str] = ()
    types: Sequence[str] = ()  # what `Image.cell_type` indexes
    compartments: Sequence[str] = ()  # of each type; without any, they are guessed from the names
    microns: float | None = None  # in one unit of the positions, if known
    stretch: float = 1  # of the stored positions, to bring them to the unit that a model was trained in

    @property
    def names(self) -> Sequence[str]:
        return self.markers or self.types

    @property
    def inputs(self) -> Sequence[str]:
        """The names of a model's inputs, where it takes the types beside the markers."""
        return [*self.markers, *(f"Type {name}" for name in self.types)] if self.markers else self.types


@dataclass(frozen=True)
class Tissue:
    """Images in order of patient. Patients are numbered from 0, and each has an image."""

    held: Sequence[Image | StoredImage]
    patient: np.ndarray  # of each image
    features: Features
    folder: Path | None = None  # where the images are stored, if not in memory
    cache: dict[Hashable, Any] = field(default_factory=dict)  # for models; the tissue's parts share it

    @classmethod
    def of(cls, images: Iterable[Image], patient: np.ndarray, features: Features, folder: Path | None = None) -> Self:
        return cls([StoredImage.of(image, folder) if folder else image for image in images], patient, features, folder)

    @cached_property
    def _first_images(self) -> list[int]:
        return np.r_[0, np.cumsum(np.bincount(self.patient))].tolist()

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each patient's number of cells."""
        return np.bincount(self.patient, [len(image) for image in self.held]).astype(int)

    @property
    def patients(self) -> int:
        return len(self.sizes)

    @property
    def samples(self) -> list[int]:
        return [image.sample for image in self.held]

    def numbers_of(self, patient: int) -> range:
        """The positions of a patient's images."""
        return range(self._first_images[patient], self._first_images[patient + 1])

    def images(self, patients: Iterable[int] | None = None) -> Iterator[Image]:
        numbers = range(len(self.held)) if patients is None else (n for p in patients for n in self.numbers_of(p))
        return (self.held[number].load() for number in numbers)

    def picked(self, numbers: np.ndarray) -> tuple[Self, np.ndarray]:
        """The images at these positions, and the old numbers of their patients."""
        left, patient = np.unique(self.patient[numbers], return_inverse=True)
        return replace(self, held=[self.held[number] for number in numbers], patient=patient), left

    def only(self, patients: np.ndarray) -> Self:
        """These patients, numbered afresh from 0 in their old order."""
        return self.picked(np.flatnonzero(np.isin(self.patient, patients)))[0]

    def changed(self, change: Callable[[int, Image], Image]) -> tuple[Self, np.ndarray]:
        """Each image as `change` makes it from its position and itself, and the patients who still have cells."""
        made = self.of(starmap(change, enumerate(self.images())), self.patient, self.features, self.folder)
        return made.picked(np.flatnonzero([len(image) for image in made.held]))


def in_chunks(sizes: np.ndarray, most: int) -> list[np.ndarray]:
    """Runs of positions whose sizes sum to at most `most`. Anything larger stands alone."""
    starts, total = [], 0
    for position, size in enumerate(sizes.tolist()):
        if position and total + size > most:
            starts.append(position)
            total = 0
        total += size
    return np.split(np.arange(len(sizes)), starts) if len(sizes) else []
