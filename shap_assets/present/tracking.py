"""Log a release to MLflow."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.present.exports import json_files, require_group
from shap_assets.settings.location import Location
from shap_assets.settings.operations import Mlflow

_MODEL_FILES = {"xgboost": "model.json", "lightgbm": "model.txt", "catboost": "model.cbm"}


def _beside(project: Location, uri: str) -> str:
    """A relative path is relative to the project file, not to wherever a run happens to start."""
    local = re.fullmatch(r"(sqlite:///|file:|)([^/:][^:]*)", uri)
    return f"{local[1]}{project.folder / local[2]}" if local and not uri.startswith("databricks") else uri


def _artifacts(uri: str) -> str | None:
    """A SQLite store keeps its runs' files beside itself. Any other has a place of its own for them."""
    if not uri.startswith("sqlite:///"):
        return None
    folder = Path(uri.removeprefix("sqlite:///")).absolute().parent
    if folder.exists() and not os.access(folder, os.W_OK):  # MLflow would try again for minutes
        raise UserError(f"MLflow cannot keep its runs in {folder}, which is read-only: give another URI with --out")
    return (folder / "mlruns").as_uri()


def log_to(
    db: sql.Connection,
    project: Location,
    settings: Mlflow | None,
    group: str,
    run_id: str | None = None,
    uri: str | None = None,
) -> str:
    """Log the two JSON files, the model and its metrics, to a new run or to `run_id`. Returns the run's id."""
    require_group(db, group)
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    try:
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
    except ImportError:
        raise UserError("this needs MLflow: install shap-assets with its [mlflow] extra") from None
    settings = settings or Mlflow()
    uri = uri or _beside(
        project, settings.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db"
    )
    artifacts = _artifacts(uri)
    try:
        client = MlflowClient(uri)
        if run_id:
            _log(client, client.get_run(run_id).info.run_id, db, group)
            return run_id
        name = settings.experiment or project.name
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name, artifacts)
        run = client.create_run(experiment, run_name=sql.scalar(db, "SELECT release_id FROM release")).info.run_id
        _log(client, run, db, group)
        client.set_terminated(run)
        return run
    except MlflowException as error:
        raise UserError(f"MLflow: {error.message}") from None


def _log(client: Any, run: str, db: sql.Connection, group: str) -> None:
    for name, content in json_files(db, group).items():
        client.log_dict(run, content, name)
    for name, value in db.execute(
        """SELECT split || '_' || metric, value FROM model_metrics WHERE value IS NOT NULL
        UNION ALL SELECT 'tariff_gain_retained', gain_retained FROM tariff_summary WHERE gain_retained IS NOT NULL"""
    ).fetchall():
        client.log_metric(run, name, value)
    client.set_tag(run, "shap_assets.release_id", sql.scalar(db, "SELECT release_id FROM release"))
    client.set_tag(run, "shap_assets.peer_group", group)
    client.log_dict(run, {"features": sql.records(db, "FROM features")}, "model/features.json")
    ((library, content),) = db.execute("SELECT format, content FROM model").fetchall()
    with TemporaryDirectory() as folder:
        file = Path(folder, "model.ubj" if content.startswith(b"{L") else _MODEL_FILES[library])
        file.write_bytes(content)
        client.log_artifact(run, str(file), "model")
