"""Comparing what a scenario paid with what it declares."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from actors.core.messages import Rules
from actors.minds import move_inference
from simulator.checks.scenario.findings import PAYS, Finding
from simulator.study.arm import Arm

_TOLERANCE = 1e-9


def check_payoffs(arm: Arm, rows: list[dict[str, Any]]) -> Iterator[Finding]:
    for row in rows:
        worst, best, u_star = row["u_star_worst"], row["u_star_best"], row["u_star"]
        if (worst is not None and u_star < worst - _TOLERANCE) or (best is not None and u_star > best + _TOLERANCE):
            yield Finding(PAYS, f"Seed {row['seed']} has a U* of {u_star:g}, outside u_star_range: {worst} to {best}.")
        elif (worst, best) != (None, None):
            yield Finding(PAYS, "U* stayed within its u_star_range.", "proof")
        yield from _compare_with_briefing(arm, row)
    if None in (rows[0]["u_star_worst"], rows[0]["u_star_best"]):
        yield Finding(PAYS, "It has no u_star_range, so its U* cannot be normalised.", "note")
    if len(rows) > 1 and len({row["payoffs"] for row in rows}) == 1:
        yield Finding(PAYS, f"Every seed paid {list(rows[0]['payoffs'])}, whatever was played.", "note")


def _compare_with_briefing(arm: Arm, row: dict[str, Any]) -> Iterator[Finding]:
    scenario, seed = arm.scenario_config.factory.build(), f"Seed {row['seed']}"
    for seat in range(min(len(arm.players), 2)):
        rules: Rules = scenario.sample_briefing(seat, row["seed"] + arm.seed_offset)
        if rules.rounds is not None and len(row["rounds"]) > rules.rounds:
            yield Finding(PAYS, f"{seed}: it played {len(row['rounds'])} rounds, and its briefing says {rules.rounds}.")
        table = {tuple(map(str, pair)): payoffs for pair, payoffs in move_inference.payoff_table(rules).items()}
        answers = defaultdict(list)
        for move in row["moves"]:
            answers[move.round, move.seat].append(move.action)
        for number, _, paid in row["rounds"] if table else ():
            paid = [payoff * scenario.traits().payoff_scale for payoff in paid]
            # Where a seat answered several questions, any answer that is one of its actions may be its move.
            pairs = [p for p in itertools.product(answers[number, seat], answers[number, 1 - seat]) if p in table]
            if pairs and all(abs(table[pair][0] - paid[seat]) > _TOLERANCE for pair in pairs):
                pair = pairs[0]
                got = f"seat {seat} got {paid[seat]:g} for {pair[0]} against {pair[1]}"
                yield Finding(PAYS, f"{seed}: {got}, and its briefing says {table[pair][0]:g}.")
                return
            if len(pairs) == 1:
                yield Finding(PAYS, "Payoffs agreed with the table in its briefing.", "proof")
