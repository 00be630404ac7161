"""Packs examples into one tree of tokens, so that the start which their prompts share is computed once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass
class TokenTree:
    """A token attends only to its ancestors, and so sees just what it would in its own example."""

    tokens: list[int]
    # Each token's predecessor, or -1. It always comes earlier in the list.
    parents: list[int]
    positions: list[int]
    # For each token that is taught, in how many replies it is.
    taught: Counter[int]


def pack(examples: Iterable[tuple[Sequence[int], Sequence[int]]]) -> TokenTree:
    """Pack pairs of a prompt and its reply."""
    tree = TokenTree([], [], [], Counter())
    nodes: dict[tuple[int, int], int] = {}
    for prompt, reply in examples:
        node = -1
        for position, token in enumerate([*prompt, *reply]):
            if (node, token) not in nodes:
                nodes[node, token] = len(tree.tokens)
                tree.tokens.append(token)
                tree.parents.append(node)
                tree.positions.append(position)
            node = nodes[node, token]
            if position >= len(prompt):
                tree.taught[node] += 1
    return tree
