"""HierarchicalDAEW: from H&E to gene expression, with uncertainty. The rest of this package needs torch."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

from stratascope.models.base_settings import SpotSettings
from stratascope.models.registry import ModelSpec
from stratascope.settings import setting

SPOT_LAYERS = ("daew", "mlp", "gcn", "gat", "sage")
EDGE_TYPES = ("histology", "morphology", "none", "measured-leaking")
FROM_SCRATCH = "from scratch"


@dataclass(frozen=True, kw_only=True)
class ExpressionSettings(SpotSettings):
    """HierarchicalDAEW's settings."""

    INTERVAL_VARIANTS = (FROM_SCRATCH,)
    WHEN_ABSENT = SpotSettings.WHEN_ABSENT | {"type_freedom": 1}

    layer: str = setting("daew", "the kind of message passing", choices=SPOT_LAYERS)
    edge_types: str = setting("histology", "where the edges' types come from", choices=EDGE_TYPES)
    from_scratch: bool = setting(False, "the network alone, as in the paper, without the kernel ridge")
    flat: bool = setting(False, "no domain level")
    fixed_gates: bool = setting(False, "the edge types' gates do not learn")
    type_freedom: float = setting(0.2, "of the edge types' projections: at 0 they are one, at 1 apart", within=(0, 1))
    depth: int = setting(2, "message-passing layers", within=(1, 8))
    width: int = setting(128, "of the message-passing layers", within=(2, 2048))
    neighbours: int = setting(4, "of each spot", within=(1, 32))
    resolution: float = setting(0.7, "of the domains' Leiden clusters", within=(0.01, 10))
    contrastive: float = setting(0.02, "the weight of the contrastive loss", within=(0, 10))
    temperature: float = setting(0.1, "of the contrastive loss", within=(0.001, 10))
    dropout: float = setting(0.3, "of the network", within=(0, 0.9))
    learning_rate: float = setting(0.002, "of the optimiser", within=(1e-6, 1))
    epochs: int = setting(150, "at most; the best is chosen on inner folds", within=(1, 10_000))
    patience: int = setting(15, "epochs without improvement before stopping", within=(1, 10_000))

    @property
    def leaks(self) -> bool:
        return self.edge_types == "measured-leaking"

    def variants(self, ablations: bool) -> dict[str, Self]:
        """Ablations are of the network from scratch: blended with the ridge they barely show."""
        scratch = replace(self, decoded=0, from_scratch=True)
        found = {layer: replace(scratch, layer=layer, contrastive=0) for layer in SPOT_LAYERS[1:]}
        found[FROM_SCRATCH] = replace(self, from_scratch=True)
        changes = self._ablations() if ablations else {}
        return found | {f"{FROM_SCRATCH}, {name}": replace(scratch, **change) for name, change in changes.items()}

    def _ablations(self) -> dict[str, dict[str, Any]]:
        published = {"crops": self.crops[:1], "width": 1024, "learning_rate": 5e-4, "epochs": 500, "patience": 80}
        published |= {"contrastive": 0.1, "type_freedom": 1, "raw_stain": True, "stain_share": 0}
        changes: dict[str, dict[str, Any]] = {
            "as published": published,
            "flat": {"flat": True},
            "fixed gates": {"fixed_gates": True},
            "independent projections": {"type_freedom": 1},
            "no contrastive loss": {"contrastive": 0},
            **{f"edge types {source}": {"edge_types": source} for source in ("morphology", "none", "measured-leaking")},
            "colour encoder": {"encoder": "colour"},
            "raw stain": {"raw_stain": True},
            "no stain statistics": {"stain_share": 0},
            "one crop": {"crops": self.crops[:1]},
        }
        values = {
            "depth": (1, 3),
            "neighbours": (8,),
            "width": (32, 256),
            "genes": (100, 500),
            "resolution": (0.3, 1.5),
            "temperature": (0.01, 0.3),
        }
        changes |= {f"{name} {value}": {name: value} for name in values for value in values[name]}
        if self.string:
            changes["STRING threshold 900"] = {"string_threshold": 900, "decoded": self.decoded}
            changes["no STRING"] = {"string": None, "decoded": self.decoded}
        return changes


DAEW = ModelSpec(
    "daew",
    "HierarchicalDAEW",
    ExpressionSettings,
    lambda: import_module(f"{__name__}.model").HierarchicalDAEW,
    {"kernel-ridge": "Its kernel ridge alone"},
)
