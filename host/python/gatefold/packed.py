"""Weights that are packed once, from the bytes of a model's file, and stay that small on the device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gatefold import _core
from gatefold.arrays import AnyArray, Stream, stream_or


@dataclass(frozen=True, eq=False)
class StoredMatrix:
    """G matrices of N rows and depth K, as a file holds them. Each array has three axes, G first."""

    values: AnyArray
    format: Literal["dense", "q8_0", "q4_0", "q4_k", "q5_k", "q6_k", "mxfp4", "fp8", "int4"] = "dense"
    scales: AnyArray | None = None
    zeros: AnyArray | None = None


def as_stored(matrix: StoredMatrix | AnyArray | None) -> StoredMatrix | None:
    return matrix if matrix is None or isinstance(matrix, StoredMatrix) else StoredMatrix(matrix)


class PackedMatrix:
    """The `b` of a GEMM, from a `StoredMatrix` or a dense [G, N, K]. With `groups` there is room for so many."""

    def __init__(
        self, stored: StoredMatrix | AnyArray, *, groups: int | None = None, stream: Stream | None = None
    ) -> None:
        self.stream = stream_or(stream)
        self._native = _core.PackedMatrix.make(self.stream, stored=as_stored(stored), groups=groups)
        self.shape = (self._native.groups, self._native.depth, self._native.columns)  #: [G, K, N]
        self.nbytes = self._native.bytes

    def fill(self, first_group: int, stored: StoredMatrix | AnyArray) -> None:
        """Packs more groups, from `first_group` on."""
        self._native.fill(self.stream, first_group, stored=as_stored(stored))
