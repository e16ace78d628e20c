"""Which retrievers are shown to be as good as which, for everyone, at each budget."""

import numpy as np
import polars as pl

from recs_core.evaluation.decision import Decision
from recs_core.evaluation.outcomes import Outcomes
from recs_core.evaluation.segments import EVERYONE
from recs_core.evaluation.shipping import Shipping
from recs_core.evaluation.statistics import ALPHA, t_quantile


def shortlist(
    outcomes: Outcomes, metrics: pl.DataFrame, shipping: Shipping, decision: Decision
) -> pl.DataFrame:
    """A one-sided 95% test that a retriever trails another by less than the margin.

    The best within the caps is not known before timing, so each is tested against every other.
    """
    everyone = outcomes.segment(EVERYONE)
    names, units, parts = np.array(outcomes.retrievers), everyone.units, []
    coverages = metrics.filter(metric="coverage")
    for n in outcomes.budgets:
        recalls = shipping.with_fallbacks(everyone.recalls(n), everyone, n)[: len(names)]
        by_name = dict(coverages.filter(budget=n)["retriever", "value"].iter_rows())
        recall, coverage = units.mean(recalls), np.array([by_name.get(r, np.nan) for r in names])
        errors = units.each_pair(recalls).error
        # When few users differ, the spread seen says little: any share up to 3/n of all users might
        # have differed unseen (the rule of three). So the bound is never tighter than that.
        doubt = np.fmax(errors * t_quantile(1 - ALPHA, max(units.n_users, 2)), 3 / len(units.users))
        np.fill_diagonal(doubt, 0)
        lows, allowed = recall[:, None] - recall - doubt, coverage >= decision.min_coverage
        as_good, best = lows >= -decision.margin * recall, int(np.argmax(recall + 2 * allowed))
        columns = {
            "retriever": names,
            "budget": n,
            "basis_recall": recall,
            "coverage": coverage,
            "members": [len(shipping.plans[name][n].members) for name in names],
            "best": str(names[best]),
            "gap": recall - recall[best],
            "gap_low": lows[:, best],
            "shortlisted": as_good[:, best] & allowed,
            "allowed": allowed,
            "as_good_as": [names[row].tolist() for row in as_good],
        }
        parts.append(pl.DataFrame(columns))
    return pl.concat(parts)
