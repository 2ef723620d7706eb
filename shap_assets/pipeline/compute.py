"""Run tasks here or on a Dask cluster, through the same functions."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from shap_assets.errors import UserError

CONNECT_SECONDS, WORKER_SECONDS = 5, 60


def run_all(scheduler: str | None, function: Callable[[Any], Any], tasks: Iterable[Any], threads: int = 1) -> list[Any]:
    if scheduler is None:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(function, tasks))
    try:
        from distributed import Client
    except ImportError:
        raise UserError("[compute] scheduler needs Dask: install shap-assets with its [dask] extra") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise UserError(
            f"cannot reach the Dask scheduler at {scheduler}: start it, or remove [compute] scheduler to work here"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise UserError(f"the Dask scheduler at {scheduler} has no workers: start one") from None
        return client.gather([client.submit(function, task, pure=False, retries=1) for task in tasks])
