"""Scripted policies for the tests of `text_env`."""

import json
import random

QUIET = {"rounds": 2, "talk_rounds": 0, "ratings": "none"}


def honest(turn):
    """A reply that fits the schema, drawn with the call's seed."""
    rng = random.Random(turn.seed)

    def value(part):
        if "enum" in part:
            return rng.choice(part["enum"])
        return f"word {rng.randrange(1000)}" if part["type"] == "string" else part.get("minimum", 1)

    return json.dumps({name: value(part) for name, part in turn.schema["properties"].items()})


def all_honest(turns):
    return [honest(turn) for turn in turns]


def play_out(env, seed, policy=honest, **choices):
    """Return an episode's turns, the last of which is its end."""
    turns = [env.reset(seed, **choices)]
    while not turns[-1].done:
        turns.append(env.step(policy(turns[-1])))
    return turns
