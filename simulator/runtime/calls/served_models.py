"""Holds each of a folder's models to what first answered under its name, so that no arm pools two models."""

import hashlib

import msgspec

from actors.models.config import ModelConfig
from actors.models.provider import Reply, Request
from simulator.store.folder import RunFolder
from simulator.store.manifest import ServedModel
from simulator.study.model_table import stored_name

_ADVICE = "To study it as another model, give it a name of your own with model.revision, which makes a new arm."


class ServedModels:
    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._stored = folder, folder.manifest.served
        self._keys: dict[tuple[int, int | None], tuple[ModelConfig, str, str]] = {}

    def is_at_new_address(self, config: ModelConfig, seat: int | None) -> bool:
        """Whether the folder holds replies of this model, and none from where it would be called now."""
        key, address = self._key_and_address(config, seat)
        return key in self._stored and address not in self._stored[key].addresses

    def objection(self, config: ModelConfig, seat: int | None, request: Request, reply: Reply) -> str | None:
        """Say how a reply's source differs from that of the earlier ones. If it does not, record it."""
        # An empty one is never used, and if it was made from an error it names no model.
        if not (reply.text or reply.logprobs or reply.tool_calls):
            return None
        key, address = self._key_and_address(config, seat)
        constrained = reply.constrained if request.schema and not request.may_call else None
        earlier = self._stored.get(key) or ServedModel(stored_name(config), reply.model, reply.served_by, None, ())
        # For an engine of our own, `served_by` is only its build.
        if earlier.model != reply.model or (earlier.served_by != reply.served_by and not config.has_weights):
            return _describe_change(config, earlier, reply)
        if {earlier.constrained, constrained} == {True, False}:
            before, now = ("with", "without") if earlier.constrained else ("without", "with")
            return (
                f"{config.spec} gave this folder's replies {before} a schema, and now answers {now} one. Use the same "
                "server as before, or set model.structured to always or never, which makes a new arm."
            )
        if address not in earlier.addresses or (earlier.constrained is None and constrained is not None):
            addresses = tuple(dict.fromkeys((*earlier.addresses, address)))
            constrained = earlier.constrained if constrained is None else constrained
            self._stored[key] = msgspec.structs.replace(earlier, constrained=constrained, addresses=addresses)
            self._folder.manifest.write(self._folder.path)
        return None

    def _key_and_address(self, config: ModelConfig, seat: int | None) -> tuple[str, str]:
        if (id(config), seat) not in self._keys:
            # By seat, since one name such as openai/any may stand for one server in this seat and another in that.
            key = _digest([stored_name(config), seat, config.choosing_settings()])
            self._keys[id(config), seat] = config, key, _digest("" if config.has_weights else config.address)
        return self._keys[id(config), seat][1:]


def _describe_change(config: ModelConfig, earlier: ServedModel, reply: Reply) -> str:
    before, now = (f"{s.model!r:.100}" + (f" ({s.served_by!r:.100})" if s.served_by else "") for s in (earlier, reply))
    change = f"{config.spec} was {before} in this folder's replies, and is now {now}."
    if earlier.model == reply.model:
        return f"""{change} Keep a router to one company, with model.extra_body={{"provider": {{"only": ["NAME"]}}}}."""
    return f"{change} Go back to that model. {_ADVICE}"


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:16]
