"""How far two judges agree on each code."""

import itertools
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simulator.analysis.wording import format_number

_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("code", "first", "second"), pa.string()),
        "items": pa.int64(),
        **dict.fromkeys(("first_yes", "second_yes", "agreement", "kappa"), pa.float64()),
    }
)


def agreement(codes: pa.Table) -> pa.Table:
    """Return a row for each code and pair of judges, over what both coded. Kappa is null if neither ever varied."""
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
                rows.append(
                    dict(zip(_SCHEMA.names, (code, first, second, len(shared), a, b, observed, kappa), strict=True))
                )
    return pa.Table.from_pylist(rows, _SCHEMA)


def agreement_cells(table: pa.Table) -> list[list[str]]:
    cells = [["code", "judges", "items", "share of yes", "agreement", "Cohen's kappa"]]
    for row in table.to_pylist():
        judges, shares = f"{row['first']} and {row['second']}", f"{row['first_yes']:.0%} and {row['second_yes']:.0%}"
        cells.append(
            [row["code"], judges, f"{row['items']:,}", shares, f"{row['agreement']:.0%}", format_number(row["kappa"])]
        )
    return cells
