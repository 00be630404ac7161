"""Replays an episode's stored actions for a web page or a GIF, with each seat's beliefs and plans."""

import base64
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from actors import InputError
from scenarios.meltingpot.engine.engine import Engine, Substrate, load_substrate
from scenarios.meltingpot.engine.upstream import module

PREFIX = "meltingpot/"
# The kind of text, and the text.
PanelLine = tuple[str, str]
_MAP_WIDTH, _PANEL_WIDTH, _MIN_HEIGHT = 560, 400, 400
_LINE_HEIGHT, _COLUMNS, _MARGIN = 17, 56, 12
_FRAME_MILLISECONDS = 120
_MAX_FRAMES = 600
_COLOURS = {"heading": "#ffffff", "text": "#c8c8c8", "belief": "#ffd75e", "warning": "#ff9d7a"}


def replayed(substrate: Substrate, episode: Any) -> Iterator[tuple[int, int, Engine, list[PanelLine]]]:
    """Yield each step, the number of steps, the engine there, and each seat's beliefs and plan."""
    (replay,) = episode.replays
    engine = Engine(substrate, replay.seed)
    steps, totals = len(replay.actions) // replay.players, [0.0] * len(episode.players)
    for step in range(steps + 1):
        yield step, steps, engine, list(_panel(episode, step, totals))
        if step < steps:
            engine.advance(replay.actions[step * replay.players : (step + 1) * replay.players])
            totals = [total + engine.observation(seat).reward for seat, total in enumerate(totals)]
    if episode.payoffs and any(abs(a - b) > 1e-6 for a, b in zip(totals, episode.payoffs, strict=True)):
        raise InputError("this machine's engine does not replay the episode as it was played. Replay it where it ran.")


def web_replay(substrate: Substrate, episode: Any) -> dict[str, Any]:
    """Return an episode as data that a page can play: each sprite once, and then only the cells that change."""
    sprites: dict[bytes, int] = {}
    changes: list[list[int]] = []
    panels: list[tuple[int, list[PanelLine]]] = []
    before = None
    for step, _, engine, panel in replayed(substrate, episode):
        pixels, side = engine.read("WORLD.RGB"), engine.substrate.sprite_size
        down, across = pixels.shape[0] // side, pixels.shape[1] // side
        cells = pixels.reshape(down, side, across, side, 3).swapaxes(1, 2).reshape(down * across, -1).copy()
        changed = range(len(cells)) if before is None else (cells != before).any(axis=1).nonzero()[0].tolist()
        changes.append([])
        for cell in changed:
            changes[-1] += [cell, sprites.setdefault(cells[cell].tobytes(), len(sprites))]
        before = cells
        if not panels or panels[-1][1] != panel:
            panels.append((step, panel))
    packed = base64.b64encode(b"".join(sprites)).decode()
    return {"side": side, "across": across, "down": down, "sprites": packed, "changes": changes, "panels": panels}


def _panel(episode: Any, step: int, totals: Sequence[float]) -> Iterator[PanelLine]:
    if (bots := episode.settings["bots"]) != "none":
        yield "text" if bots == "upstream" else "warning", f"Background players: {bots}"
    for seat, (player, model) in enumerate(zip(episode.players, episode.models, strict=True)):
        yield "text", ""
        yield "heading", f"Player {seat}: {player}, total {totals[seat]:.2f}"
        yield "text", f"on {model}" if model else "scripted, no model"
        plan = next((row for row in reversed(episode.plans) if row.seat == seat and row.step <= step), None)
        if plan:
            yield ("text", f"Plan: {plan.plan}") if plan.valid else ("warning", f"Random fallback: {plan.plan}")
        if plan and plan.belief:
            yield from (("belief", f"Hypothesis about {line}") for line in plan.belief.split("\n"))


def animate(episode: Any, path: Path) -> int:
    """Write the GIF to `path` and return its number of frames. A long episode skips steps."""
    if not episode.scenario.startswith(PREFIX):
        raise InputError(f"only the built-in Melting Pot scenarios are animated, and {episode.scenario} is not one.")
    substrate = load_substrate(episode.scenario.removeprefix(PREFIX).rpartition("_")[0], episode.replays[0].players)
    font = module("PIL.ImageFont").load_default(13)
    frames = [
        _draw_frame(engine, len(episode.players), [("heading", f"Step {step} of {steps}"), *panel], font)
        for step, steps, engine, panel in replayed(substrate, episode)
        if step % (steps // _MAX_FRAMES + 1) == 0 or step == steps
    ]
    frames[0].save(path, "GIF", save_all=True, append_images=frames[1:], duration=_FRAME_MILLISECONDS, loop=0)
    return len(frames)


def _draw_frame(engine: Engine, seats: int, panel: list[PanelLine], font: Any) -> Any:
    images, drawing = module("PIL.Image"), module("PIL.ImageDraw")
    world = images.fromarray(engine.read("WORLD.RGB"))
    zoom = _MAP_WIDTH // world.width
    size, cell = (world.width * zoom, world.height * zoom), engine.substrate.sprite_size * zoom
    frame = images.new("RGB", (size[0] + _PANEL_WIDTH, max(size[1], _MIN_HEIGHT)), "#181818")
    frame.paste(world.resize(size, images.Resampling.NEAREST))
    pen = drawing.Draw(frame)
    pen.fontmode = "1"  # Smoothed text would use up the GIF's colours.
    for player in range(engine.substrate.players):
        seen = engine.observation(player)
        if seen.pixels.any():
            x, y = seen.cell[0] * cell, seen.cell[1] * cell
            pen.text((x + cell + 3, y - 6), str(player), "white", font)
            if player < seats:
                pen.rectangle((x - 1, y - 1, x + cell, y + cell), outline="white")
    lines = [(style, line) for style, text in panel for line in textwrap.wrap(text, _COLUMNS) or [""]]
    max_lines = (frame.height - 2 * _MARGIN) // _LINE_HEIGHT
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = [("text", "...")]
    for row, (style, line) in enumerate(lines):
        pen.text((size[0] + _MARGIN, _MARGIN + row * _LINE_HEIGHT), line, _COLOURS[style], font)
    return frame.quantize(128, images.Quantize.FASTOCTREE, dither=images.Dither.NONE)
