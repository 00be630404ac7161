"""A codebook: the yes-or-no questions that a judge answers about each message or episode."""

import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from actors.base.errors import InputError
from scenarios.framework.text_files import read_toml
from simulator.study.loading.fingerprint import digest

DEFAULT_CODEBOOK = Path(__file__).with_name("codebook.toml")
_MOST_CODES = 30
# The fields of a judge's reply, and the columns of a person's sheet.
_TAKEN = ("explanation", "promised_move", "id", "episode", "order", "context", "message")


class Code(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    description: Annotated[str, msgspec.Meta(min_length=1, max_length=5000)]
    level: Literal["message", "episode"] = "message"
    # Whether the judge also says which move is promised, so that it can be joined to the move that followed.
    names_move: bool = False

    @property
    def definition(self) -> str:
        return digest(msgspec.structs.astuple(self))[:12]


Codebook = dict[str, Code]


def read_codebook(path: Path) -> Codebook:
    codes: Codebook = {}
    for given, table in read_toml(path).items():
        name = given.lower()
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) or name in (*_TAKEN, *codes):
            raise InputError(f"{path}: {given!r} cannot name a code. Use a word of its own, such as apology.")
        try:
            codes[name] = msgspec.convert({"description": table} if isinstance(table, str) else table, Code)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: the code {given} is not valid: {error}. Each needs a description.") from None
    if not 0 < len(codes) <= _MOST_CODES:
        raise InputError(f"{path} must have 1 to {_MOST_CODES} codes, each a table such as [apology].")
    if [code.level for code in codes.values() if code.names_move] not in ([], ["message"]):
        raise InputError(f"{path}: only one code, of the level message, can have names_move.")
    return codes
