"""A fixed sparse matrix that gradients pass through. torch's own sorts and copies its entries in every step."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from stratascope.models.layers.kernels import reducers


def _times(matrix: sparse.csr_array, values: Tensor) -> Tensor:
    out, total = torch.empty(matrix.shape[0], values.shape[1]), reducers(values.shape[1]).total
    total(matrix.indptr, matrix.indices, matrix.data, values.detach().contiguous().numpy(), out.numpy())
    return out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return _times(matrix.rows, values)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return _times(ctx.matrix.columns, grads[0]), None


class SparseMatrix:
    def __init__(self, matrix: sparse.sparray) -> None:
        self.shape = matrix.shape
        self.rows, self.columns = (sparse.csr_array(own, dtype=np.float32) for own in (matrix, matrix.T))

    def __matmul__(self, values: Tensor) -> Tensor:
        return _Product.apply(values, self)
