"""What an import tells the user, gathered as it goes."""

from collections.abc import Collection
from dataclasses import dataclass, field

from stratascope.errors import counted, some


@dataclass
class ImportReport:
    notes: list[str] = field(default_factory=list)
    left_out: list[tuple[str, str, str]] = field(default_factory=list)  # what, its name, and why

    def leave_out(self, kind: str, names: Collection[str], reason: str) -> None:
        if len(names):
            self.left_out += [(kind, name, reason) for name in names]
            self.notes.append(f"Left out {counted(len(names), kind)} ({reason}): {some(names)}.")

    def leave_out_each(self, kind: str, reasons: dict[str, str]) -> None:
        for reason in dict.fromkeys(reasons.values()):
            self.leave_out(kind, [name for name in reasons if reasons[name] == reason], reason)

    def leave_out_count(self, count: int, noun: str, reason: str) -> None:
        if count:
            self.notes.append(f"Left out {counted(count, noun)} with {reason}.")
            self.left_out.append((f"{noun}s", f"{count:,}", reason))
