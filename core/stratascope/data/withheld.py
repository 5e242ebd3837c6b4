"""What stands in the place of a figure that must not be given."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Withheld:
    reason: str  # a clause, as in "no p-value: ..."

    def __str__(self) -> str:
        return self.reason
