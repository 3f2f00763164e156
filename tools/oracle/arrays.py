"""Groups of dtypes, and seeded random shapes and arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
T = TypeVar("T")

bfloat16 = ml_dtypes.bfloat16
string = np.object_

HALVES = [np.float16, bfloat16]
FLOATS = [np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]
INDICES = [np.int32, np.int64]
SIGNED = [np.int8, np.int16, *INDICES]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
INTEGERS = [*SIGNED, *UNSIGNED]
REALS = [*FLOATS, *HALVES, *INTEGERS]
NUMBERS = [*REALS, *COMPLEX]
ALL = [*NUMBERS, np.bool_, string]

_WORDS = [b"", b"a", b"b", b"Ab", b"a b", b"\0", "né".encode(), b"too long to be stored inline"]
_SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0]


def to_array(value: Any, dtype: Any = None) -> Array:
    """Python floats become float32, ints int32, and text an object array of bytes."""
    array = np.asarray(value)
    if array.dtype.kind in "OSU" or (dtype is not None and np.dtype(dtype).kind == "O"):
        array = np.array(value, dtype=object)
        items = [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
        return np.array(items, dtype=object).reshape(array.shape)
    if dtype is None and not isinstance(value, (np.ndarray, np.generic)):
        dtype = {"f": np.float32, "i": np.int32, "c": np.complex64}.get(array.dtype.kind)
    return np.asarray(value, dtype)


class Random:
    """Draws what cases are made of. `rng` is there for anything else."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def integer(self, low: int, high: int) -> int:
        """Both ends are included."""
        return int(self.rng.integers(low, high, endpoint=True))

    def flag(self) -> bool:
        return bool(self.integer(0, 1))

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def axis(self, rank: int) -> int:
        """Negative half of the time."""
        return self.integer(-rank, rank - 1)

    def shape(self, rank: int | tuple[int, int] = (0, 4), low: int = 1, high: int = 4) -> list[int]:
        """`rank` is a number or a range. `low=0` allows empty tensors."""
        count = rank if isinstance(rank, int) else self.integer(*rank)
        return [self.integer(low, high) for _ in range(count)]

    def array(
        self,
        shape: Sequence[int],
        dtype: Any = np.float32,
        low: float | None = None,
        high: float | None = None,
        *,
        special: bool = False,
    ) -> Array:
        """Uniform in [low, high]: by default [-2, 2] for floats and [-9, 9] for integers.

        With `special`, a third of the elements are NaN, infinities or zeros, or for integers zero
        and the limits of the dtype.
        """
        shape = tuple(shape)
        kind = np.dtype(dtype).kind
        if kind in "OSU":
            return np.array(self.rng.choice(np.array(_WORDS, object), shape), object)
        if kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if kind == "c":
            array = np.empty(shape, dtype)
            array.real = self.array(shape, array.real.dtype, low, high, special=special)
            array.imag = self.array(shape, array.real.dtype, low, high, special=special)
            return array
        if kind in "iu":
            limits = np.iinfo(dtype)
            first = max(limits.min, -9 if low is None else int(low))
            last = min(limits.max, 9 if high is None else int(high))
            array = np.asarray(self.rng.integers(first, last, shape, dtype, endpoint=True))
            extremes = np.array([limits.min, limits.max, 0], dtype)
        else:
            bounds = (-2 if low is None else low, 2 if high is None else high)
            array = np.asarray(self.rng.uniform(*bounds, shape)).astype(dtype)
            extremes = np.array(_SPECIAL).astype(dtype)
        if special:
            chosen = np.asarray(self.rng.random(shape) < 1 / 3)
            array[chosen] = self.rng.choice(extremes, int(chosen.sum()))
        return array
