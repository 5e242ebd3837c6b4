"""The layers of HierarchicalDAEW. Numbers in brackets are the paper's equations."""

import numpy as np
import torch
from torch import Tensor, nn

from stratascope.models.expression.daew.messages import gated_sum
from stratascope.models.expression.daew.spot_graph import SpotGraph


class Norm(nn.BatchNorm1d):
    """Batch normalisation that also takes a single row."""

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.batch_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, self.training and len(input) > 1, 0.3
        )


def _residual(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, bias=False)


class DAEWConv(nn.Module):
    """h'[i] = relu(BN(sum over j, of type t, of gate[t] W[t] h[j] / sqrt(d[i] d[j]) + b) + W_res h[i])  (6, 7)

    Neighbours are summed for each type before they are projected, so nothing has a row an edge.
    """

    def __init__(self, inputs: int, outputs: int, fixed_gates: bool, type_freedom: float = 1) -> None:
        super().__init__()
        self.type_freedom = type_freedom
        self.projections = nn.Parameter((torch.rand(3, inputs, outputs) * 2 - 1) / inputs**0.5)
        self.gates = nn.Parameter(torch.ones(3), requires_grad=not fixed_gates)
        self.bias, self.norm, self.residual = (
            nn.Parameter(torch.zeros(outputs)),
            Norm(outputs),
            _residual(inputs, outputs),
        )

    @property
    def weights(self) -> Tensor:
        """W [3, inputs, outputs]. Drawn towards their mean, the types learn together, and each from all the edges."""
        return torch.lerp(self.projections.mean(dim=0), self.projections, self.type_freedom)

    def forward(self, h: Tensor, graph: SpotGraph) -> Tensor:
        by_type = (graph.typed @ h).view(len(h), -1)
        messages = torch.addmm(self.bias, by_type, (self.weights * self.gates[:, None, None]).flatten(0, 1))
        return (self.norm(messages) + self.residual(h)).relu_()


class PlainLayer(nn.Module):
    """A baseline's layer: dense, or PyTorch Geometric's GCN, GAT or GraphSAGE."""

    def __init__(self, kind: str, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm, self.uses_graph = Norm(outputs), kind != "mlp"
        self.layer: nn.Module = nn.Linear(inputs, outputs)
        if self.uses_graph:
            from torch_geometric.nn import GATConv, GCNConv, SAGEConv  # seconds to import, so only on use

            self.layer = {"gcn": GCNConv, "gat": GATConv, "sage": SAGEConv}[kind](inputs, outputs)

    def forward(self, h: Tensor, graph: SpotGraph) -> Tensor:
        edges = [torch.from_numpy(graph.edges[::-1].astype(np.int64))] if self.uses_graph else []
        return self.norm(self.layer(h, *edges)).relu()


class DomainGCN(nn.Module):
    """Each domain's mean spot (8), through one graph convolution over touching domains (9)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(width, width), Norm(width)

    def forward(self, h: Tensor, graph: SpotGraph) -> Tensor:
        return self.norm(self.linear(graph.between @ (graph.pooling @ h))).relu()


class CrossScaleGate(nn.Module):
    """h'[i] = h[i] + sigmoid(W_g h[i]) W_c domain[i]  (10). Also gives the gate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.context = nn.Linear(width, 1, bias=False), nn.Linear(width, width, bias=False)

    def forward(self, h: Tensor, domains: Tensor, graph: SpotGraph) -> tuple[Tensor, Tensor]:
        gate = self.gate(h).sigmoid()
        return h.addcmul(gate, graph.members @ self.context(domains)), gate[:, 0]


class GeneGraphConv(nn.Module):
    """h'[p] = relu(BN(sum over q, of source s, of sigmoid(W_gate[s] [h[p], W[s] h[q]]) w W[s] h[q]) + h[p])  (12, 13)

    h is [genes, width, spots], so that loops run along the spots. The gate's halves are computed once a gene.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(2))
        self.gates = nn.ModuleList(nn.Linear(2 * width, 1, bias=False) for _ in range(2))
        self.norm = Norm(width)

    def forward(self, h: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        """`edges` has the rows: receiving gene, sending gene, source."""
        genes, width, _ = h.shape
        projections = torch.stack([projection.weight for projection in self.projections])  # type: ignore[misc]
        halves = torch.stack([gate.weight.view(2, -1) for gate in self.gates])  # type: ignore[operator]
        # One product gives both sources' messages, and both halves of their gates.
        rows = torch.cat([projections, halves[:, :1], halves[:, 1:] @ projections], dim=1).flatten(0, 1)
        parts = (rows.expand(genes, -1, -1) @ h).view(genes, 2, width + 2, -1)
        return (self.norm(gated_sum(parts, edges, weights.abs().clamp(max=1))) + h).relu_()
