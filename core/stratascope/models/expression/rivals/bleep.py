"""BLEEP (Xie 2023): images and expression in one contrastive space; a spot gets the mean of its nearest profiles."""

import numpy as np
from torch import Tensor, nn

from stratascope.models.expression.rivals import SpotRivalSettings
from stratascope.models.expression.rivals.layers import RivalNetwork, nearest
from stratascope.models.expression.rivals.model import Rival
from stratascope.models.expression.rivals.regions import Reference, Region

MATCHES = 50
TEMPERATURE = 0.1
_MAX_REFERENCE_SHARE = 0.1  # so that a small reference is not averaged whole


class Projection(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)

    def forward(self, values: Tensor) -> Tensor:
        h = self.first(values)
        return nn.functional.normalize(h + self.second(nn.functional.gelu(h)))


class Bleep(RivalNetwork):
    LOOKS_UP = True

    def __init__(self, components: int, genes: int, settings: SpotRivalSettings) -> None:
        super().__init__(components, genes, settings)
        width = settings.width
        self.of_image, self.of_expression = Projection(components, width), Projection(genes, width)

    def forward(self, region: Region, reference: Reference) -> Tensor:
        cosines = self.of_image(region.features[:, 0]) @ self.of_expression(reference.expression).T
        matches = nearest(-cosines, min(MATCHES, 1 + int(_MAX_REFERENCE_SHARE * len(reference))))
        return nn.functional.embedding_bag(matches, reference.expression)

    def loss(self, region: Region, reference: Reference, rows: np.ndarray, targets: Tensor) -> Tensor:
        """CLIP's loss, with soft targets: spots that are alike within each modality are not pushed apart."""
        image = self.of_image(self.dropped(region.features[rows, 0]))
        expression = self.of_expression(self.dropped(targets))
        logits = expression @ image.T / TEMPERATURE
        alike = ((image @ image.T + expression @ expression.T).detach() / (2 * TEMPERATURE)).softmax(dim=1)
        return (nn.functional.cross_entropy(logits, alike) + nn.functional.cross_entropy(logits.T, alike)) / 2


class Model(Rival):
    NETWORK = Bleep
