"""Who had each seat: as the researcher's log names them, and as they may be published."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from simulator.store.log_tables import PRIVATE, SUBJECTS, VARIES


def own_subjects(episodes: pa.Table) -> pa.Table:
    """Return the subjects of episodes that were played here. No agent outlives its episode, so each seat is one."""
    rows = []
    for episode in episodes.select(["episode", "arm", "players", "models"]).to_pylist():
        agents = [model or player for player, model in zip(episode["players"], episode["models"], strict=True)]
        rows += [
            {
                "episode": episode["episode"],
                "seat": seat,
                "subject": f"{episode['episode']}:{seat}",
                "match_order": 0,
                "condition": episode["arm"],
                "agent": agent,
                "opponent": agents[1 - seat] if len(agents) == 2 else None,
            }
            for seat, agent in enumerate(agents)
        ]
    return pa.Table.from_pylist(rows, SUBJECTS)


def without_ids(tables: Sequence[pa.Table]) -> list[pa.Table]:
    """Number the values of each private column, as in "subject 12". No two tables share a number."""
    taken: dict[str, int] = {}
    published = []
    for table in tables:
        for at, field in enumerate(table.schema):
            if field.metadata == PRIVATE:
                values, first = pc.unique(table[at]).drop_null(), taken.get(field.name, 0) + 1
                names = [
                    value if value == VARIES else f"{field.name} {number}"
                    for number, value in enumerate(values.to_pylist(), first)
                ]
                numbered = pa.array(names, pa.string()).take(pc.index_in(table[at], values))
                table = table.set_column(at, field, numbered)
                taken[field.name] = first + len(names) - 1
        published.append(table)
    return published
