"""Which columns of a plain table hold the cells' positions."""

import re
from itertools import product

import numpy as np
import pandas as pd

from stratascope.errors import Ambiguous, InputError, some
from stratascope.readers.values import columns_like, key, rough_numbers

_PLACE = "(centroid|cent(er|re)|position|pos|coord(inate)?s?|location|loc|spatial|global|local|tile|fov)*"
_BY_CONVENTION = {"x": ["centroid1", "col(umn)?(centroid)?"], "y": ["centroid0", "row(centroid)?"]}
_MAX_PLANES = 50
_X_TO_Y = str.maketrans("xX", "yY")


def _spelt_out(axis: str) -> str:
    return f"(cell|nucleus|areashape)?{_PLACE}{axis}{_PLACE}(m|mm|um|px|pixels?|microns?)?"


def names_a_position(column: str) -> bool:
    return bool(re.fullmatch(_spelt_out("[xyz]"), key(column)))


def counts_rows(numbers: np.ndarray) -> np.ndarray:
    """For each column of [rows, columns]."""
    steps = np.diff(numbers, axis=0)
    return (len(steps) >= 5) & ((steps == 1).sum(axis=0) > 0.9 * len(steps))


def _candidates(axis: str, head: pd.DataFrame) -> list[str]:
    found = columns_like([axis, _spelt_out(axis), *_BY_CONVENTION[axis]], head)
    return [
        column for column, is_row in zip(found, counts_rows(rough_numbers(head[found])), strict=True) if not is_row
    ] or found


def _named_alike(xs: list[str], ys: list[str]) -> list[tuple[str, str]]:
    """Pairs that differ in their axis alone: to the letter, or else apart from case. R names its row names 'X'."""
    for plain in (str, key):
        if pairs := [(x, y) for x, y in product(xs, ys) if plain(x).translate(_X_TO_Y) == plain(y).translate(_X_TO_Y)]:
            return pairs
    return []


def _differ_in_unit_alone(numbers: np.ndarray) -> bool:
    known = numbers[np.isfinite(numbers).all(axis=1)]
    scaled = known / (np.abs(known).sum(axis=0) + 1e-12) * len(known)
    return bool(np.allclose(scaled, scaled[:, :1], atol=0.005))


def _box(axis: str, head: pd.DataFrame, name: str) -> list[str]:
    if len(box := columns_like([f"{axis}min", f"{axis}max"], head)) == 2:
        return box
    raise Ambiguous(
        f"{name} has no column that looks like the cells' {axis} position, among {some(head, 40)}. Which is it?",
        setting=axis,
        choices=list(head),
        option=f"--{axis} COLUMN",
    )


def position_columns(head: pd.DataFrame, x: str | None, y: str | None, name: str) -> tuple[list[str], list[str]]:
    """`x` and `y` are those that are known. Two columns for an axis are the sides of a box."""
    xs, ys = [x] if x else _candidates("x", head), [y] if y else _candidates("y", head)
    if pairs := _named_alike(xs, ys):
        xs, ys = map(list, zip(*pairs, strict=True))
        if not _differ_in_unit_alone(rough_numbers(head[xs])):
            raise Ambiguous(
                f"{name} has more than one pair of positions. Which of {some(xs)} places a cell in its whole image?",
                setting="x",
                choices=xs,
                option="--x COLUMN",
            )
    if xs and xs[:1] == ys[:1]:
        raise InputError(f"The column '{xs[0]}' cannot be both x and y.")
    return xs[:1] or _box("x", head, name), ys[:1] or _box("y", head, name)


def plane_column(head: pd.DataFrame) -> str | None:
    """A third axis with few values. One with many is a depth within a single section."""
    found = columns_like([_spelt_out("z"), "z(plane|slice|index|stack)|plane"], head)
    return next((column for column in found if 0 < head[column].nunique() <= _MAX_PLANES), None)
