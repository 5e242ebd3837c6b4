"""Warnings about a cohort or a run. Each is a code with details, and becomes a sentence only to be shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self

from stratascope.errors import some


class Code(Enum):
    """Each has its sentence, and the gist that travels under pseudonyms, since details name patients and columns."""

    RESTATES_OUTCOME = "{columns} may restate the outcome '{outcome}', and would make a false covariate.", None
    COUNTED_TWICE = "{copies} That tissue counts twice for its patient.", None
    FOLLOW_UP_UNDONE = (
        "In '{outcome}', the new follow-up is shorter than the old, or takes back an event, for {patients}. "
        "Check its unit and its statuses.",
        None,
    )
    CHANGED_SINCE = (
        "Since this run, the cohort has changed in {changes}. The run keeps the values that it used.",
        "The cohort has changed since this run.",
    )
    CHANGED_SINCE_SCREEN = (
        "Since this screen, the cohort has changed in {changes}. Screen it again to follow that.",
        "The cohort has changed since this screen.",
    )
    SHIFTED_COHORT = (
        "This cohort is unlike the training data in {features}. Its scores may not hold.",
        "This cohort is unlike the training data.",
    )
    UNUSUAL_PATIENTS = (
        "Unlike the training data: {count}, {patients}.",
        "Some of this tissue is unlike the training data.",
    )
    UNKNOWN_TYPES = "The model never saw the cell type {types}.", "The model never saw some of these cell types."
    LEAKING = (
        "LEAKING: held-out spots took their domains from their own expression, so the scores are too good.",
        "LEAKING: held-out spots took their domains from their own expression.",
    )
    UNLIKE_APPEARANCE = (
        "The tissue of {sections} is unlike the training tissue. Its predictions and intervals may not hold.",
        "Some of this tissue looks unlike the training tissue.",
    )
    UNLIKE_COVERAGE = (
        "The expression of {sections} is unlike the training tissue's: the 90% intervals cover under 85% of it.",
        "Some of this expression is unlike the training tissue's: the 90% intervals cover under 85% of it.",
    )
    UNLIKE_PATIENT = (
        "The model knows one patient, and another's tissue may be unlike the training tissue in ways that the image "
        "does not show. Its predictions and intervals may not hold for {sections}.",
        "The model knows one patient, and some of this tissue may be unlike the training tissue.",
    )
    COARSE_IMAGES = "The image of {sections} is too coarse to show cells.", "Some images are too coarse to show cells."

    def __init__(self, sentence: str, gist: str | None) -> None:
        self.sentence, self.gist = sentence, gist


@dataclass(frozen=True)
class Caution:
    code: Code
    # Texts, or lists of names, to fill the sentence with. Under `text`, a whole sentence to show in its place.
    details: Mapping[str, str | list[str]] = field(default_factory=dict)

    def __str__(self) -> str:
        texts = {name: value if isinstance(value, str) else some(value) for name, value in self.details.items()}
        return texts.get("text") or self.code.sentence.format_map(texts)

    def anonymous(self) -> Caution | None:
        return Caution(self.code, {"text": self.code.gist}) if self.code.gist else None

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code.name, "details": dict(self.details)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(Code[stored["code"]], stored["details"])
