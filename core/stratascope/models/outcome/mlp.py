"""The paper's pseudobulk MLP, trained by the same loss as the graph network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from stratascope.data.arrays import Arrays
from stratascope.data.outcomes import Outcome
from stratascope.data.tissue import Features, Tissue
from stratascope.models.contracts import Scores
from stratascope.models.registry import ModelSpec
from stratascope.models.summaries import SummaryModel, SummarySettings
from stratascope.models.tuning import Learner, standardised

_WIDTHS = (64, 32)


@dataclass(frozen=True, kw_only=True)
class PerceptronSettings(SummarySettings):
    @classmethod
    def baselines(cls, features: Features) -> dict[str, Self]:
        return {"": cls()}


def _through(layers: Sequence[Any], hidden: Any) -> Any:
    """For arrays and tensors alike. A layer's first row is its bias, and the last has no ReLU."""
    for number, layer in enumerate(layers):
        hidden = (hidden * (hidden > 0) if number else hidden) @ layer[1:] + layer[0]
    return hidden


def _learn(design: np.ndarray, outcome: Outcome, seed: int, *, steps: int) -> Arrays:
    import torch

    generator, inputs = torch.Generator().manual_seed(seed), torch.from_numpy(design).float()
    shapes = [(before + 1, after) for before, after in pairwise((design.shape[1], *_WIDTHS, outcome.outputs))]
    layers = [torch.nn.Parameter(torch.randn(shape, generator=generator) / shape[0] ** 0.5) for shape in shapes]
    optimiser = torch.optim.AdamW(layers, 0.003, weight_decay=0.01)
    for _ in range(steps):
        scores = _through(layers, inputs)
        optimiser.zero_grad()
        scores.backward(torch.from_numpy(outcome.loss(scores.detach().numpy())[1] / len(design)).float())
        optimiser.step()
    return {f"layer{number}": layer.detach().numpy() for number, layer in enumerate(layers)}


def _layers(learned: Arrays) -> list[np.ndarray]:
    return [learned[f"layer{number}"] for number in range(len(_WIDTHS) + 1)]


class Perceptron(SummaryModel):
    @staticmethod
    def candidates(outcome: Outcome) -> list[Learner]:
        return [partial(_learn, steps=steps) for steps in (10, 30, 100)]

    @staticmethod
    def apply(learned: Arrays, design: np.ndarray) -> np.ndarray:
        return _through(_layers(learned), design)

    def score(self, tissue: Tissue) -> Scores:
        hidden = _through(_layers(self.tuned)[:-1], standardised(self.tuned, self.design(tissue)))
        return replace(super().score(tissue), embedding=np.maximum(hidden, 0))


MLP = ModelSpec("mlp", "Pseudobulk MLP", PerceptronSettings, lambda: Perceptron)
