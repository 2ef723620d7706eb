"""HTML pages on a release: the report, and hand-outs on one group or one policy. They need no network.

Python chooses what may be shared and embeds it. The scripts in page/ draw it.
"""

from shap_assets.present.report.handouts import render_group, render_policy
from shap_assets.present.report.pages import render_report

__all__ = ["render_group", "render_policy", "render_report"]
