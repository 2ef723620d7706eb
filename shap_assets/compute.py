"""Run tasks here or on a Dask cluster, through the same functions."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shap_assets.errors import UserError
from shap_assets.graph.code import code_version

CONNECT_SECONDS, WORKER_SECONDS = 5, 60


def run_all(scheduler: str | None, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    """Yield each task's result, in order."""
    return map(function, tasks) if scheduler is None else _on_cluster(scheduler, function, tasks)


def _on_cluster(scheduler: str, function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise UserError("[compute] scheduler needs Dask: install shap-assets with its [dask] extra") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise UserError(
            f"cannot reach the Dask scheduler at {scheduler}: start it, or remove [compute] scheduler to work here"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise UserError(f"the Dask scheduler at {scheduler} has no workers: start one") from None
        module = getattr(function, "func", function).__module__
        ours = code_version(module)
        futures = [client.submit(_checked, module, ours, function, task, pure=False, retries=1) for task in tasks]
        while futures:
            yield futures.pop(0).result()


def _checked(module: str, expected: str, function: Callable[[Any], Any], task: Any) -> Any:
    """Runs on a worker, which may have joined at any time."""
    if code_version(module) != expected:
        raise UserError("a Dask worker has another version of shap-assets or of its libraries: install the same there")
    return function(task)
