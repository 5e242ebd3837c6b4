"""Independent pieces of work, on this computer's cores or on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any

import torch
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from stratascope.errors import InputError
from stratascope.progress import Done

_CONNECT_SECONDS = 15
_WORKER_SECONDS = 900  # a cluster's queue can be slow to start the first
_cluster: ContextVar[Any] = ContextVar("cluster", default=None)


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


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the work inside to the Dask scheduler at this address, if there is one."""
    with ExitStack() as stack:
        if address:
            from distributed import Client, KilledWorker

            try:
                client = stack.enter_context(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
                client.wait_for_workers(1, _WORKER_SECONDS)
            except (OSError, ValueError) as error:
                raise InputError(f"There is no Dask scheduler with a worker at '{address}': {error}") from error
            stack.callback(_cluster.reset, _cluster.set(client))
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Sending large graph")
            try:
                yield
            except KilledWorker as error:
                raise InputError("Several workers died on one piece of work. Give them more memory.") from error
        else:
            yield


def is_on_cluster() -> bool:
    return _cluster.get() is not None


def slots() -> int:
    """How many pieces run at once."""
    return max(1, sum(_cluster.get().nthreads().values())) if is_on_cluster() else cpu_count()


def _on_worker[Item, Result](work: Callable[[Item], Result], item: Item) -> Result:
    torch.set_num_threads(1)
    threadpool_limits(1)
    return work(item)


def streamed[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], done: Done = lambda share: None, max_at_once: int = 2**16
) -> Iterator[Result]:
    """The results in order. Only a few are made ahead, so that they need not all fit in memory.

    `max_at_once` bounds the threads on this computer, for pieces that each take much memory.
    """
    items, client = list(items), _cluster.get()
    # No data is scattered, so the scheduler can always run a dead worker's piece again.
    executor = (
        client.get_executor(pure=False) if client else ThreadPoolExecutor(threads := min(cpu_count(), max_at_once))
    )
    waiting = (executor.submit(_on_worker, work, item) if client else executor.submit(work, item) for item in items)
    running: deque[Future[Result]] = deque()
    try:
        with one_thread_each():
            for number in range(len(items)):
                running.extend(islice(waiting, max(1, 2 * (slots() if client else threads) - len(running))))
                yield running.popleft().result()
                done((number + 1) / len(items))
    finally:
        for future in running:
            future.cancel()
        executor.shutdown(wait=False)


def each[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], done: Done = lambda share: None
) -> list[Result]:
    return list(streamed(work, items, done))
