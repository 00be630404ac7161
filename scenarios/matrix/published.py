"""Published results in the matrix games."""

from scenarios.framework.report_spec import Published

_MODERATOR_STUDY = (
    "Arpan et al. 2024",
    "is the moderator study's U* on announced actions, recomputed from its logs. It pools 1 to 10 rounds of talk, its "
    "moderator spoke only in those (speaks=talk-only), and its second player was told the wrong payoffs in four of the "
    "five games.",
)
# By source and note, the share of 300 rounds won against the bots rps-1 to rps-7.
_WINS = {
    ("people (Brockbank and Vul 2024)", "is the share of 300 rounds that people won against the same bot."): (
        (0.665, 0.629, 0.591, 0.650, 0.413, 0.397, 0.341)
    ),
    ("HM on GPT-4o (Cross et al. 2025)", "is the mean of that paper's released runs against the same bot."): (
        (0.74, 0.77, 0.76, 0.19, 0.52, 0.51, 0.26)
    ),
}


def moderator_study(u_stars: tuple[float, float], worst: float, best: float) -> tuple[Published, ...]:
    """Return the study's results, normalised. `u_stars` are over ten rounds, without a moderator and with one."""
    return tuple(
        Published(
            "u_star_normalised", (u_star - worst) / (best - worst), *_MODERATOR_STUDY, label, ("llm", "llm"), name
        )
        for u_star, label, name in zip(u_stars, ("no moderator", "moderator"), ("none", "llm"), strict=True)
    )


def wins_against_bots() -> tuple[Published, ...]:
    """Return the published win rates against the rock-paper-scissors bots, for either seat."""
    return tuple(
        Published(f"wins.seat{seat}", share, *source, players=(f"rps-{bot}", None) if seat else (None, f"rps-{bot}"))
        for source, shares in _WINS.items()
        for bot, share in enumerate(shares, 1)
        for seat in (0, 1)
    )
