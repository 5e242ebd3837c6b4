"""The errors that users are meant to read."""

from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the way out."""


class Ambiguous(InputError):
    """The input can be read in more than one way: the browser asks, the command line refuses."""

    def __init__(self, question: str, *, setting: str, choices: Sequence[str], option: str) -> None:
        super().__init__(f"{question} Settle it with {option}.")
        self.question = question
        self.setting = setting
        self.choices = list(choices)


def some(names: Iterable[object], most: int = 8) -> str:
    """A list for a message, cut short where it is long."""
    texts = [f"'{name}'" for name in names]
    rest = len(texts) - most
    return ", ".join(texts[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def listed(names: Sequence[str]) -> str:
    """A list for a sentence: 'age, grade and stage'."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)
