"""Choosing the replica for a call."""

from dataclasses import dataclass, field

from actors.models.provider import Request

# A rough model of an engine, in units of one decoding step. These are assumptions, not measurements.
_CHARACTERS_READ_PER_STEP = 800
_SEQUENCES_THAT_DOUBLE_A_STEP = 32
# A home replica is overloaded once it has twice the load of the idlest, and this many calls more.
_SLACK = 8


@dataclass(slots=True)
class _EpisodeRoute:
    home: int
    # How many characters of each seat's prompt each replica has read, by (replica, seat).
    read: dict[tuple[int, int | None], int] = field(default_factory=dict)


class Router:
    def __init__(self) -> None:
        self.load: dict[int, int] = {}
        # How many calls each replica decodes at once. More wait in its queue.
        self.batch_sizes: dict[int, int] = {}
        self._episodes: dict[str, _EpisodeRoute] = {}
        self._episodes_homed: dict[int, int] = {}
        self._mean_reply_tokens = 60.0

    def add(self, replica: int, batch_size: int) -> None:
        self.batch_sizes[replica] = batch_size
        self.load[replica] = self._episodes_homed[replica] = 0

    def remove(self, replica: int) -> None:
        self.load.pop(replica, None)
        self.batch_sizes.pop(replica, None)

    def begin(self, request: Request) -> int:
        """Choose a replica for a call, and count the call in its load. An episode's home is preferred for its cache."""
        route, load = request.route, self.load
        episode = self._episodes.get(route.episode) or self._episodes.setdefault(route.episode, _EpisodeRoute(home=-1))
        if episode.home not in load or self._overloaded(episode.home):
            episode.home = self._idlest()
            self._episodes_homed[episode.home] += 1
        length = sum([len(message.content) for message in request.messages])
        chosen = episode.home
        if route.fan_out:
            # Home first, so that it wins a tie. Of the replicas that have not read the prompt, the idlest is best.
            options = [chosen, *(r for r, seat in episode.read if seat == route.seat and r in load), self._idlest()]
            chosen = min(options, key=lambda r: self._cost_in_steps(r, length - episode.read.get((r, route.seat), 0)))
        episode.read[chosen, route.seat] = length
        load[chosen] += 1
        return chosen

    def forget(self, episode: str) -> set[int]:
        """Drop an episode's route, and return the replicas that it used."""
        route = self._episodes.pop(episode, None)
        return {replica for replica, _ in route.read} if route else set()

    def end(self, replica: int, output_tokens: int | None) -> None:
        if replica in self.load:
            self.load[replica] -= 1
        if output_tokens:
            self._mean_reply_tokens += (output_tokens - self._mean_reply_tokens) / 16

    def _idlest(self) -> int:
        """Return the replica whose batch is the least full. Cards of different sizes have different batches."""
        return min(self.load, key=lambda replica: (self._fullness(replica), self._episodes_homed[replica]))

    def _fullness(self, replica: int) -> float:
        return self.load[replica] / self.batch_sizes[replica]

    def _overloaded(self, home: int) -> bool:
        load, batch = self.load[home], self.batch_sizes[home]
        if load <= _SLACK and load < batch:
            return False
        least = min(map(self._fullness, self.load))
        queueing_needlessly = load >= batch and least < 1
        return queueing_needlessly or load > 2 * least * batch + _SLACK

    def _cost_in_steps(self, replica: int, unread: int) -> float:
        """Estimate what one more call costs on a replica. Reading a prompt holds up every call in the batch."""
        load = self.load[replica]
        reading = max(unread, 0) / _CHARACTERS_READ_PER_STEP * (1 + load)
        batches_ahead = load // self.batch_sizes[replica]
        return reading + self._mean_reply_tokens * (load / _SEQUENCES_THAT_DOUBLE_A_STEP + batches_ahead)
