"""Schedulers: `scheduler = "own_scheduler:LeastHeard"`.

They say only who is wanted. airfed finds the sub-bands, the powers and the RIS phases.
"""

import numpy as np

from airfed.server.policies import Policy


class LeastHeard(Policy):
    """A set: the two users whose updates have arrived least often."""

    def priority(self, view):
        return set(np.argsort(view.heard, kind="stable")[:2].tolist())


class LargestGradient(Policy):
    """Weights: the norm that each user reports of its gradient."""

    needs_reports = True

    def priority(self, view):
        norms = np.zeros(len(view.present))
        for user, report in view.reports.items():
            norms[user] = report.norm
        return norms
