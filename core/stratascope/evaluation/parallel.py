"""Independent pieces of work on all cores."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Keep each piece on one thread, so that results do not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


def each(
    work: Callable[[Item], Result], items: Iterable[Item], done: Callable[[float], None] = lambda share: None
) -> list[Result]:
    """The results in order. `done` hears the share that is finished."""
    items, results = list(items), []
    with one_thread_each():
        for result in Parallel(n_jobs=-1, prefer="threads", return_as="generator")(map(delayed(work), items)):
            results.append(result)
            done(len(results) / len(items))
    return results
