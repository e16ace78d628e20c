"""A hash of rows, whatever file they came from. The history holds these, so it must not change.

Another version of Polars may hash attributes, returns and details differently. Runs on either side
of that upgrade are then compared as runs on different rows.
"""

import hashlib
from dataclasses import replace

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions


def fingerprint(*parts: Interactions) -> str:
    digest = hashlib.sha256()
    for rows in parts:
        for ids in (rows.user_ids, rows.item_ids):
            digest.update(repr(ids.to_list()).encode())
        for array in replace(rows, now=None).arrays().values():
            digest.update(np.ascontiguousarray(array).data)
        if rows.details is not None:
            details = rows.details.with_columns(pl.col(pl.Categorical).cast(pl.String))
            digest.update(repr(details.columns).encode() + details.hash_rows().to_numpy().tobytes())
        returns = [] if rows.returns is None else [rows.returns]
        for table in [*rows.attribute_tables().values(), *returns]:
            digest.update(repr(table.schema).encode() + table.hash_rows().to_numpy().tobytes())
    return digest.hexdigest()[:20]
