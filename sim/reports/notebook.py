"""The HTML that a notebook displays for a result: a preview of its report, without scripts."""

from whofriends.sim.reports.run import build_run_preview
from whofriends.sim.reports.sweep import build_sweep_preview
from whofriends.sim.results.result import Result
from whofriends.sim.sweeps.result import SweepResult


def render_run_preview(result: Result) -> str:
    """Return the preview of `result` as an HTML fragment."""
    return build_run_preview(result).render_fragment()


def render_sweep_preview(sweep: SweepResult) -> str:
    """Return the preview of `sweep` as an HTML fragment."""
    return build_sweep_preview(sweep).render_fragment()
