"""What follows a release: its report, and its MLflow run. Each is made once."""

from collections.abc import Callable

from shap_assets.errors import UserError
from shap_assets.settings.project import Project
from shap_assets.store.files import write_output
from shap_assets.store.releases import Releases


def write_report(project: Project, say: Callable[[str], None]) -> None:
    releases, path = Releases(project), project.report_path
    if path.is_file() and f'content="{releases.live()}"'.encode() in path.read_bytes()[:1000]:
        return
    from shap_assets.present.report import render_report

    with releases.open() as db:
        content = render_report(db, project.state).encode()
    try:
        write_output(project.state, path, content)
    except UserError:
        raise UserError(
            f"the database is published, but {path} is not as shap-assets wrote it: move it, and refresh"
        ) from None
    say(f"Wrote {path}")


def deliver(project: Project, say: Callable[[str], None]) -> None:
    write_report(project, say)
    releases, logged = Releases(project), project.state / "logged"
    if project.mlflow.on_refresh and not (logged.exists() and logged.read_text() == releases.live()):
        from shap_assets.present.tracking import log_release

        with releases.open() as db:
            say(f"Logged to MLflow run {log_release(db, project, 'all')}")
        logged.write_text(str(releases.live()))
