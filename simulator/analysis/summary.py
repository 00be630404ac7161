"""Each arm's counts and means. Every episode weighs the same.

One that failed, or that ended out of turn in a stopped run, is counted but is in no mean.
"""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from actors.answers.forms import QUALITIES
from actors.models.config import PERSON

if TYPE_CHECKING:
    from simulator.analysis.reading.run_data import RunData

_MOST_SEATS_APART = 4
_MOST_SEATS_LISTED = 8

Summary = dict[str, dict[str, float | None]]


def summarise(data: "RunData") -> Summary:
    episodes, measures, read = data.episodes, data.measures, data.read
    arms = list(dict.fromkeys(arm.name for arm in data.arms.values()))
    summary: Summary = {arm: {} for arm in arms}
    is_ok = pc.equal(episodes["status"], "ok")
    finished = episodes.select(["episode", "arm", "payoffs", "u_star", "u_star_best", "roles", "teams"])
    in_turn = finished.filter(pc.and_not(is_ok, pa.array(data.completion.is_out_of_turn, pa.bool_())))
    in_turn = in_turn.filter(~pc.field("arm").isin(pa.array(data.completion.without_a_seed, pa.string())))
    finished = finished.filter(is_ok)

    def count(name: str, rows: pa.Table, among: pa.Table) -> None:
        counted = _with_arm(rows.select(["episode"]), among).group_by("arm").aggregate([([], "count_all")])
        counts = dict(zip(counted["arm"].to_pylist(), counted["count_all"].to_pylist(), strict=True))
        for arm in arms:
            summary[arm][name] = counts.get(arm, 0)

    count("episodes", finished, episodes)
    count("failed", episodes.filter(pc.not_equal(episodes["status"], "ok")), episodes)
    for arm in arms:
        summary[arm]["unfinished"] = data.completion.unfinished[arm]
    count("retried", episodes.filter(is_ok).filter(pc.field("attempt") > 0), episodes)

    outcomes: dict[tuple[str, str], list[float | None]] = defaultdict(list)
    for row in in_turn.to_pylist():
        named = {"u_star": row["u_star"], "u_star_best": row["u_star_best"]}
        if row["roles"] or row["teams"]:
            named |= _payoffs_by_group(row)
        elif len(row["payoffs"]) > _MOST_SEATS_LISTED:
            named["payoff.mean"] = fmean(row["payoffs"])
        else:
            named |= {f"payoff.seat{seat}": total for seat, total in enumerate(row["payoffs"])}
        for name, value in named.items():
            outcomes[row["arm"], name].append(value)
    for (arm, name), column in outcomes.items():
        known = [value for value in column if value is not None]
        summary[arm][name] = fmean(known) if len(known) == len(column) else None

    # Where a few seats hold different players, the mean over seats hides the comparison.
    lineups = zip(episodes["arm"].to_pylist(), episodes["players"].to_pylist(), strict=True)
    mixed = {arm for arm, players in lineups if len(set(players)) > 1 and len(players) <= _MOST_SEATS_APART}
    seated = measures.filter(pc.field("seat").is_valid())
    labels = pc.binary_join_element_wise(seated["name"], pc.cast(seated["seat"], pa.string()), ".seat")
    by_seat = _means(seated.append_column("label", labels), "label", "value", in_turn)
    shown_by_seat = [row for row in by_seat if row[0] in mixed or row[1].startswith("expected_payoff.")]
    for arm, name, mean in sorted(_means(measures, "name", "value", in_turn) + shown_by_seat):
        summary[arm][f"measure.{name}"] = mean
    ratings = read("ratings", ["episode", "quality", "score"])
    by_quality = _means(ratings, "quality", "score", in_turn)
    for arm, name, mean in sorted(by_quality, key=lambda row: QUALITIES.index(row[1])):
        summary[arm][f"rating.{name}"] = mean

    count("unreadable_ratings", ratings.filter(pc.field("score").is_null()), finished)
    unreadable = read("beliefs", ["episode", "valid"]).filter(~pc.field("valid"))
    count("unreadable_beliefs", unreadable, finished)
    count("fallback_moves", read("moves", ["episode", "valid"]).filter(~pc.field("valid")), finished)
    count("fallback_plans", read("plans", ["episode", "valid"]).filter(~pc.field("valid")), finished)
    count("missing_messages", read("messages", ["episode", "text"]).filter(pc.field("text").is_null()), finished)
    calls = read("calls", ["episode", "spec", "reask", "stop_reason", "input_tokens", "output_tokens", "cost"])
    calls = calls.filter(pc.field("spec") != PERSON)
    count("calls", calls, episodes)
    count("reasks", calls.filter(pc.field("reask") > 0), episodes)
    count("prompts_too_long", calls.filter(pc.field("stop_reason") == "overflow"), episodes)
    count("episodes_cut", episodes.filter(data.frame.missing.cut), episodes)
    count("predictions_lost", calls.filter(pc.field("stop_reason") == "error"), episodes)
    # One call without a count or a price makes the total unknown, not smaller.
    keep_nulls = pc.ScalarAggregateOptions(skip_nulls=False)
    totals = ("input_tokens", "output_tokens", "cost")
    sums = _with_arm(calls, episodes).group_by("arm").aggregate([(name, "sum", keep_nulls) for name in totals])
    for row in sums.to_pylist():
        summary[row["arm"]] |= {name: row[f"{name}_sum"] for name in totals}
    return summary


def _payoffs_by_group(episode: Mapping[str, Any]) -> dict[str, float]:
    totals = defaultdict(list)
    for kind in ("team", "role"):
        for name, total in sorted(zip(episode[f"{kind}s"] or (), episode["payoffs"], strict=False), key=str):
            if name is not None:
                totals[f"payoff.{kind}.{name}"].append(total)
    return {name: fmean(own) for name, own in totals.items()}


def _with_arm(rows: pa.Table, episodes: pa.Table) -> pa.Table:
    arms = episodes["arm"].take(pc.index_in(rows["episode"], episodes["episode"].combine_chunks()))
    return rows.append_column("arm", arms).filter(pc.is_valid(arms))


def _means(rows: pa.Table, name: str, value: str, episodes: pa.Table) -> list[tuple[str, str, float | None]]:
    by_episode = (
        _with_arm(rows, episodes).group_by(["arm", name, "episode"], use_threads=False).aggregate([(value, "mean")])
    )
    by_arm = by_episode.group_by(["arm", name], use_threads=False).aggregate([(f"{value}_mean", "mean")])
    return [(row["arm"], row[name], row[f"{value}_mean_mean"]) for row in by_arm.to_pylist()]
