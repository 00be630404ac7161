"""Deals the cards of a game with hidden roles."""

from random import Random


def put_first(cards: list[str], role: str, rng: Random) -> None:
    """Move a card of this role to seat 0. Always to take the first such card would leave its like in later seats."""
    places = [place for place, card in enumerate(cards) if card == role]
    cards.insert(0, cards.pop(rng.choice(places)))
