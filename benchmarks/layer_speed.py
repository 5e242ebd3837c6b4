"""A training step with our PNA layer and with PyTorch Geometric's, on one core, side by side."""

import time

import numpy as np
import pandas as pd
import torch
from stratascope.evaluation.parallel import one_thread_each
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.spacey.layers import PNALayer
from torch_geometric.nn import PNAConv

from benchmarks.common import show, tissue_of

CASES = [(16, 1500, 64, ["max"]), (16, 1500, 16, ["max"]), (16, 200, 64, ["max"]), (8, 10_000, 64, ["max"])]
CASES += [(16, 1500, 64, ["min", "max", "sum", "mean"])]
ROUNDS = 7


def stepper(make_layer, structure, x, width):
    encoder, head = torch.nn.Linear(x.shape[1], width), torch.nn.Linear(width, 1)
    layers = [make_layer(), make_layer()]
    optimiser = torch.optim.Adam(torch.nn.ModuleList([encoder, head, *layers]).parameters())

    def step():
        started, hidden = time.perf_counter(), encoder(x).relu()
        for layer in layers:
            hidden = layer(hidden, structure).relu()
        optimiser.zero_grad()
        head(hidden.mean(dim=0)).square().sum().backward()
        optimiser.step()
        return time.perf_counter() - started

    return step


def compare(images, cells, width, aggregators):
    tissue = tissue_of(simulate_cohort("rare-marker", patients=images, cells=cells))
    graph, x = tissue.graph, torch.from_numpy(tissue.values)
    edges, degrees = torch.from_numpy(np.stack([graph.indices, graph.rows])).long(), np.bincount(graph.degree)
    ours = stepper(lambda: PNALayer(width, width, aggregators, ["identity"], graph.degree), graph, x, width)
    theirs = stepper(lambda: PNAConv(width, width, aggregators, ["identity"], torch.tensor(degrees)), edges, x, width)
    fast, plain = np.median([(ours(), theirs()) for _ in range(ROUNDS + 1)][1:], axis=0)
    return {"PNAConv, cells/ms": len(x) / plain / 1000, "ours, cells/ms": len(x) / fast / 1000, "ratio": plain / fast}


def main():
    with one_thread_each():
        rows = {
            f"{n} x {cells} cells, width {width}, {'+'.join(a)}": compare(n, cells, width, a)
            for n, cells, width, a in CASES
        }
    show("Training step, two PNA layers", pd.DataFrame(rows).T)


if __name__ == "__main__":
    main()
