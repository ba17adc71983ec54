"""A file that a user gave, from disk or from an upload, within the size limit."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Self

from thrice.events.limits import MAX_SUITE_BYTES, MB
from thrice.events.parsing import parse_json
from thrice.events.refusals import InvalidRequest, Refusal, TooLarge
from thrice.events.values import Json


def too_large(what: str) -> TooLarge:
    return TooLarge(f"{what} more than {MAX_SUITE_BYTES // MB} MB, which is the limit.", limit=MAX_SUITE_BYTES)


def json_at(place: str, body: bytes | str) -> Json:
    try:
        return parse_json(body)
    except Refusal as refusal:
        raise type(refusal)(f"{place}: {refusal.message}", **refusal.details) from None


@dataclass(frozen=True)
class Source:
    name: str
    body: bytes

    def __post_init__(self) -> None:
        if len(self.body) > MAX_SUITE_BYTES:
            raise too_large(f"{self.name}: the file holds")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls(str(path), file.read(MAX_SUITE_BYTES + 1))
        except OSError as error:
            raise InvalidRequest(f"{path}: {error.strerror}.") from None
        except ValueError:
            raise InvalidRequest(f"{str(path)!r} is not a file name.") from None

    @property
    def extension(self) -> str:
        return PurePath(self.name).suffix.lower()

    def text(self, encoding: str = "UTF-8", cure: str = "Save the file as UTF-8.") -> str:
        try:
            return self.body.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            line = self.body.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InvalidRequest(f"{self.name}, line {line}: this is not {encoding} text. {cure}") from None
        except (LookupError, ValueError):
            raise InvalidRequest(f'{self.name}: unknown encoding "{encoding}". Try cp1252 or utf-16.') from None
