"""HierarchicalDAEW beside its equations written per edge, and encoding beside a loop of transformers' own calls."""

from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from stratascope.data.spots import Spots
from stratascope.evaluation.parallel import each, one_thread_each
from stratascope.histology.features import Crops
from stratascope.models.expression.daew import ExpressionSettings
from stratascope.models.expression.daew.decoder import SPOTS_A_STEP, Decoder, gene_graph
from stratascope.models.expression.daew.losses import contrastive_pairs
from stratascope.models.expression.daew.spot_graph import SpotGraph
from stratascope.models.expression.daew.spot_network import Inputs, Objective, SpotNetwork
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import degree

from benchmarks.speed.spacey import stepper
from benchmarks.speed.timing import race

GENES, DECODED, COMPONENTS = 250, 100, 256


class EdgeConv(MessagePassing):
    """Equations 6 and 7."""

    def __init__(self, ours):
        super().__init__("add")
        self.ours = ours

    def forward(self, h, graph):
        edges, types = torch.from_numpy(graph.edges[::-1].astype(int)), torch.from_numpy(graph.types).float()
        scale = degree(edges[1], len(h)).clamp(min=1).rsqrt()
        total = self.propagate(edges, x=h, share=types * (scale[edges[0]] * scale[edges[1]])[:, None])
        return (self.ours.norm(total + self.ours.bias) + self.ours.residual(h)).relu()

    def message(self, x_j, share):
        by_type = enumerate(self.ours.weights)
        return sum(share[:, [t]] * self.ours.gates[t] * (x_j @ weights) for t, weights in by_type)


class EdgeGeneConv(MessagePassing):
    """Equations 12 and 13."""

    def __init__(self, ours):
        super().__init__("add", node_dim=0)
        self.ours = ours

    def forward(self, h, edges, weights):
        h = h.mT.contiguous()
        total = sum(
            self.propagate(edges[[1, 0]][:, edges[2] == s], x=h, weight=weights[edges[2] == s], source=s)
            for s in (0, 1)
        )
        return (self.ours.norm(total.flatten(0, 1)).view_as(h) + h).relu().mT

    def message(self, x_i, x_j, weight, source):
        sent = self.ours.projections[source](x_j)
        return self.ours.gates[source](torch.cat([x_i, sent], dim=-1)).sigmoid() * weight[:, None, None] * sent


def _per_edge(module, layer):
    twin = deepcopy(module)
    twin.layers = torch.nn.ModuleList(map(layer, twin.layers))
    return twin


@one_thread_each()
def epoch(count, width):
    rng, settings = np.random.default_rng(0), ExpressionSettings(width=width)
    x, y = (torch.from_numpy(rng.normal(size=(count, size))).float() for size in (COMPONENTS, GENES))
    spots = Spots(np.zeros((count, 1, 1)), rng.random((count, 2)), np.zeros(count, int))
    graph = SpotGraph.of(spots, x.numpy(), rng.dirichlet(np.full(6, 0.3), count), settings.neighbours, "histology")
    inputs, pairs = Inputs(x, graph, y / 2, spots.section), contrastive_pairs(graph, np.arange(count), y.numpy() + 5)
    ours = SpotNetwork(COMPONENTS, GENES, settings, 0)

    def step(network):
        objective = Objective(network, inputs, np.arange(count), y.numpy())
        return stepper(network, lambda: objective.total(pairs, settings, rng))

    work = f"HierarchicalDAEW epoch, {count} spots, width {width}"
    return race(work, 3, step(_per_edge(ours, EdgeConv)), step(ours))


@one_thread_each()
def decoder(spots):
    rng, genes = np.random.default_rng(0), pd.Index([f"G{n}" for n in range(GENES + DECODED)])
    string = pd.DataFrame({"gene1": rng.choice(genes, 2000), "gene2": rng.choice(genes, 2000), "score": 800})
    edges = gene_graph(genes, rng.normal(size=(100, len(genes))), string)
    ours, x = Decoder(GENES, DECODED, len(edges), 0), torch.randn(spots, GENES)
    ours.edges.copy_(torch.tensor(edges[["gene", "neighbour", "source"]].to_numpy().T))
    ours.weights.copy_(torch.tensor(edges["weight"].to_numpy()))
    theirs = _per_edge(ours, EdgeGeneConv)
    return race(
        f"Gene decoder step, {spots} spots", 10, stepper(theirs, lambda: theirs(x)), stepper(ours, lambda: ours(x))
    )


def encoding(crops=128):
    name, rng = ExpressionSettings.encoder, np.random.default_rng(0)
    model, xy = transformers.AutoModel.from_pretrained(name).eval(), rng.uniform(200, 2800, (crops, 2))
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    with TemporaryDirectory() as folder:
        Image.fromarray(rng.integers(256, size=(300, 300, 3), dtype=np.uint8)).resize((3000, 3000)).save(
            path := Path(folder, "a.jpg")
        )

        @torch.inference_mode()
        def theirs():
            image = Image.open(path)
            for some in np.split(xy, crops // 16):
                squares = [image.crop((x - 150, y - 150, x + 150, y + 150)) for x, y in some]
                model(**processor(squares, return_tensors="pt"))

        def ours():
            with TemporaryDirectory() as cache:
                each(Crops.encoded, [Crops(path, some, 300.0, name, Path(cache)) for some in np.split(xy, 2)])

        return race(f"Encoding {crops} crops", 2, theirs, ours, rounds=2)


def rows():
    yield from (epoch(1000, 128), epoch(4000, 128), epoch(1000, 1024), decoder(SPOTS_A_STEP), decoder(128), encoding())
