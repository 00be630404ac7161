"""How far two judges agree on each code."""

import itertools
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("code", "first", "second"), pa.string()),
        "items": pa.int64(),
        **dict.fromkeys(("first_yes", "second_yes", "agreement", "kappa"), pa.float64()),
    }
)


def agreement(codes: pa.Table) -> pa.Table:
    """Compare each pair of judges on each code, over what both coded. Kappa is null if neither varied."""
    answers: dict[str, dict[str, dict[object, bool]]] = defaultdict(lambda: defaultdict(dict))
    for row in codes.filter(pc.field("value").is_valid()).to_pylist():
        judge = f"{row['judge']} ({'model-labelled' if row['labelled_by'] == 'model' else 'person'})"
        answers[row["code"]][judge][row["episode"], row["order"]] = row["value"]
    rows = []
    for code, by_judge in answers.items():
        for (first, own), (second, other) in itertools.combinations(sorted(by_judge.items()), 2):
            if shared := own.keys() & other.keys():
                values = np.array([(own[item], other[item]) for item in shared])
                (a, b), observed = values.mean(axis=0), (values[:, 0] == values[:, 1]).mean()
                by_chance = a * b + (1 - a) * (1 - b)
                kappa = (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
                row = (code, first, second, len(shared), a, b, observed, kappa)
                rows.append(dict(zip(_SCHEMA.names, row, strict=True)))
    return pa.Table.from_pylist(rows, _SCHEMA)
