"""Rate and concurrency limits on the calls to a provider."""

import math
import time
from collections import deque
from dataclasses import dataclass

from simulator.runtime.private_apis import CountingThrottler

# A second more than a minute, since the server starts its clock later than we do, by a delay that varies.
_MINUTE = 61.0
# After a 429, how many round trips to stay below the level that caused it, and the limit's rise per reply.
_ROUND_TRIPS_HELD = 16
_RISE = 0.25


@dataclass(slots=True)
class Reservation:
    amount: int
    in_window: bool = True


class RateWindow(CountingThrottler):
    """A sliding window whose entries have weights, and which can be asked without waiting."""

    def __init__(self, limit: int, period: float) -> None:
        super().__init__(limit, period)
        self._taken: deque[Reservation] = deque()
        self._total = 0

    def has_room(self, amount: int) -> bool:
        """Whether `amount` fits. An amount above the limit fits an empty window."""
        for _ in range(len(self._taken) - self.entries()):
            expired = self._taken.popleft()
            expired.in_window = False
            self._total -= expired.amount
        return not self._total or self._total + amount <= self.rate_limit

    def take(self, amount: int) -> Reservation:
        self.add_entry()
        self._taken.append(Reservation(amount))
        self._total += amount
        return self._taken[-1]

    def correct(self, taken: Reservation, amount: int) -> None:
        if taken.in_window:
            self._total += amount - taken.amount
            taken.amount = amount


class RateLimits:
    """Requests and tokens a minute."""

    def __init__(self, rpm: int | None, tpm: int | None) -> None:
        self.tpm = tpm
        self._requests: list[RateWindow] = []
        if rpm:
            # Spread over the minute: providers check shorter spans too, and a resumed run cannot see the last one's.
            burst = math.ceil(rpm / 600)
            self._requests = [RateWindow(rpm, _MINUTE), RateWindow(burst, burst * 60 / rpm)]
        self._tokens = RateWindow(tpm, _MINUTE) if tpm else None

    def allow(self, tokens: int) -> bool:
        fits_rpm = all(window.has_room(1) for window in self._requests)
        return fits_rpm and (not self._tokens or self._tokens.has_room(tokens))

    def take(self, tokens: int) -> list[tuple[RateWindow, Reservation]]:
        """Record a call. Return its token reservations, to be corrected once the true count is known."""
        for window in self._requests:
            window.take(1)
        return [(self._tokens, self._tokens.take(tokens))] if self._tokens else []


class Concurrency:
    """A limit on calls in flight, which a 429 halves and replies raise again."""

    def __init__(self, most: int, ahead: int = 0) -> None:
        """`ahead` more calls may wait at a gateway, which enforces `most` itself."""
        self.most = most
        self._ahead = ahead
        self.in_flight = 0
        self.paused_until = 0.0
        self._limit = float(most)
        self._last_cut = float("-inf")
        self._refused_at = 0
        self._replies_held = 0

    def has_room(self, may_wait: bool) -> bool:
        ahead = self._ahead if may_wait and self._limit == self.most else 0
        return self.in_flight < int(self._limit) + ahead

    def pause(self, seconds: float) -> None:
        self.paused_until = max(self.paused_until, time.monotonic() + seconds)

    def back_off(self, sent: float) -> None:
        # The calls that were already on their way tell nothing of the new level.
        if sent > self._last_cut:
            self._last_cut = time.monotonic()
            self._refused_at = min(self.in_flight + 1, int(self._limit))
            self._limit = max(1, self._refused_at / 2)
            self._replies_held = _ROUND_TRIPS_HELD * int(self._limit)

    def recover(self) -> None:
        self._replies_held -= 1
        ceiling = max(self._refused_at - 1, 1) if self._replies_held > 0 else self.most
        self._limit = min(self._limit + _RISE, ceiling)
