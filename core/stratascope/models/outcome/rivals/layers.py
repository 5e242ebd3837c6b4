"""PyTorch Geometric's GIN and GCN layers, with their sum over neighbours done by the compiled loop."""

import warnings
from typing import Any

from torch import Tensor, nn

from stratascope.models.layers.neighbours import Neighbours

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of torch.jit, which these layers do not use
    from torch_geometric.nn import GCNConv, GINConv


class GIN(GINConv):
    """Called as `layer(x, neighbours)`."""

    def __init__(self, width: int) -> None:
        super().__init__(nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)), train_eps=True)

    def propagate(self, near: Neighbours, x: tuple[Tensor, Tensor], **_: Any) -> Tensor:
        return near.sum(x[0])


class GCN(GCNConv):
    """Called as `layer(x, neighbours)`."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, normalize=False)

    def propagate(self, near: Neighbours, x: Tensor, **_: Any) -> Tensor:
        scale = (near.degree() + 1).rsqrt()
        sent = x * scale
        return (near.sum(sent) + sent) * scale
