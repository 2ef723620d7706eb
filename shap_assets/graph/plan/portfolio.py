"""The policies and their peer groups."""

from typing import NamedTuple

from shap_assets import sql
from shap_assets.graph.plan.inputs import Inputs
from shap_assets.graph.step import Part, Step, step
from shap_assets.portfolio.cleaning import Policies, clean
from shap_assets.portfolio.columns import user_expressions
from shap_assets.portfolio.peer_groups import Groups, find_groups
from shap_assets.settings.project import Project


class Portfolio(NamedTuple):
    policies: Step[Policies]
    groups: Step[Groups]

    def columns(self, *names: str) -> Part:
        """Some columns of the policies. A step that takes these is not redone when others change."""
        return self.policies.part("rows").columns(*names)


def plan_portfolio(project: Project, inputs: Inputs) -> Portfolio:
    # SQL that reads a file or the clock has an input that no fingerprint stands for, so it is run every time.
    volatile = any(map(sql.looks_outside, user_expressions(project.column_plan).values()))
    policies = step(
        "policies",
        clean,
        about="The source's usable rows, typed, with their claims. Every other row is listed with its reason.",
        done=f"Read {project.data.label}",
        volatile=volatile,
        plan=project.column_plan,
        data=inputs.source,
        claims=inputs.claims,
    )
    groups = step(
        "peer_groups",
        find_groups,
        volatile=volatile,
        rows=policies.part("rows"),
        settings=project.peer_groups,
        split_by=project.data.split_by,
        has_holdout=bool(project.model.holdout),
    )
    return Portfolio(policies, groups)
