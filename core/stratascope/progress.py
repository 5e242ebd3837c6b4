"""How long work reports its progress."""

from collections.abc import Callable

type Progress = Callable[[float, str], None]  # the share done, and what is happening
type Done = Callable[[float], None]  # the share of one stage that is done


def stage(progress: Progress, message: str, start: float, end: float) -> Done:
    """Announce a stage of work, and give what reports the share of it that is done."""
    progress(start, message)
    return lambda share: progress(start + share * (end - start), message)
