"""The gene graph decoder: from predicted landmarks to further genes."""

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn

from stratascope.models.expression.daew.layers import GeneGraphConv
from stratascope.models.layers.descent import descend
from stratascope.models.layers.tensors import seeded

SOURCES = ("STRING", "Co-expression")
EDGES_A_GENE = 6  # from each source
WIDTH = 8
LAYERS = 2
STEPS = 60
SPOTS_A_STEP = 48
_MAX_CHECKED_SPOTS = 192


def gene_graph(genes: pd.Index, expression: np.ndarray, string: pd.DataFrame | None) -> pd.DataFrame:
    """gene, neighbour, source and weight: each gene's strongest links, from STRING and from correlation."""
    correlation = np.abs(np.nan_to_num(np.corrcoef(expression.T)))
    np.fill_diagonal(correlation, 0)
    gene, neighbour = (
        np.repeat(np.arange(len(genes)), EDGES_A_GENE),
        np.argsort(-correlation)[:, np.arange(EDGES_A_GENE) % len(genes)].ravel(),
    )
    tables = [pd.DataFrame({"gene": gene, "neighbour": neighbour, "source": 1, "weight": correlation[gene, neighbour]})]
    if string is not None:
        first, second = (genes.str.upper().drop_duplicates().get_indexer(string[end]) for end in ("gene1", "gene2"))
        for own, other in ((first, second), (second, first)):
            links = pd.DataFrame(
                {"gene": own, "neighbour": other, "source": 0, "weight": string["score"].to_numpy() / 1000}
            )
            tables.append(links[(own >= 0) & (other >= 0)])
    edges = (
        pd.concat(tables)
        .sort_values("weight", ascending=False, kind="stable")
        .drop_duplicates(["gene", "neighbour", "source"])
    )
    return edges.groupby(["gene", "source"]).head(EDGES_A_GENE).reset_index(drop=True)


class Decoder(nn.Module):
    """Standardised landmarks [spots, landmarks] to the other genes, as a correction to a ridge from the landmarks."""

    def __init__(self, landmarks: int, decoded: int, edges: int, seed: int) -> None:
        super().__init__()
        with seeded(seed):
            self.embedding = nn.Parameter(torch.randn(landmarks + decoded, 1, WIDTH) / 2)
            self.landmark = nn.Linear(1, WIDTH, bias=False)
            self.layers = nn.ModuleList(GeneGraphConv(WIDTH) for _ in range(LAYERS))
            self.hidden, self.readout = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, 1)
        nn.init.zeros_(self.readout.weight)
        nn.init.zeros_(self.readout.bias)
        self.edges, self.weights = nn.Buffer(torch.zeros(3, edges, dtype=torch.long)), nn.Buffer(torch.zeros(edges))
        self.ridge = nn.Buffer(torch.zeros(landmarks, decoded))

    def forward(self, landmarks: Tensor) -> Tensor:
        signal = self.landmark.weight * landmarks.T[:, None]
        h = self.embedding.mT + nn.functional.pad(signal, (0, 0, 0, 0, 0, self.ridge.shape[1]))  # (11)
        for layer in self.layers:
            h = layer(h, self.edges, self.weights)
        return landmarks @ self.ridge + self.readout(self.hidden(h[len(signal) :].mT).relu())[..., 0].T

    @torch.no_grad()
    def decode(self, landmarks: np.ndarray) -> np.ndarray:
        return torch.cat([self.eval()(part) for part in torch.from_numpy(landmarks).float().split(64)]).numpy()


def landmark_ridge(landmarks: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Weights [landmarks, genes], with the penalty chosen by leave-one-out."""
    return np.atleast_2d(
        RidgeCV(np.logspace(0, 6, 13), fit_intercept=False).fit(landmarks.astype(float), targets).coef_
    ).T


def fit_decoder(
    landmarks: np.ndarray,
    targets: np.ndarray,
    edges: pd.DataFrame,
    held_out: np.ndarray,
    from_scratch: bool,
    rng: np.random.Generator,
) -> Decoder:
    """`landmarks` are cross-fitted predictions, as they will be in use. The `held_out` spots stop the training."""
    decoder = Decoder(landmarks.shape[1], targets.shape[1], len(edges), int(rng.integers(2**31)))
    decoder.edges.copy_(torch.tensor(edges[["gene", "neighbour", "source"]].to_numpy().T))
    decoder.weights.copy_(torch.tensor(edges["weight"].to_numpy()))
    if not from_scratch:
        decoder.ridge.copy_(torch.from_numpy(landmark_ridge(landmarks[~held_out], targets[~held_out])))
    x, y = torch.from_numpy(landmarks).float(), torch.from_numpy(targets).float()
    checked = rng.permutation(np.flatnonzero(held_out))[:_MAX_CHECKED_SPOTS]

    def error(rows: np.ndarray) -> Tensor:
        return (decoder(x[rows]) - y[rows]).square().mean()

    def loss() -> Tensor:
        return error(rng.choice(np.flatnonzero(~held_out), SPOTS_A_STEP))

    descend(
        decoder,
        decoder.parameters(),
        loss,
        lambda: error(checked),
        rate=0.02,
        steps=STEPS * (1 + from_scratch),
        patience=20,
        check_every=10,
    )
    return decoder.eval()
