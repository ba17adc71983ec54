"""The shapes that all answers share."""

from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator, ConfigDict

from thrice.events.values import Frozen


class View(Frozen):
    # A client keeps working with a service that has since added fields.
    model_config = ConfigDict(extra="ignore")


class Nothing(Frozen):
    """The input of a read that takes none."""


def _check_cursor(cursor: str) -> str:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
        raise ValueError("this is no cursor. Pass on the one from the answer before.")
    return cursor


Cursor = Annotated[str, AfterValidator(_check_cursor)]


def cursor_at(key: int | None) -> str | None:
    return None if key is None else str(key)


class Paged(Frozen):
    cursor: Cursor | None = None

    @property
    def key(self) -> int | None:
        return None if self.cursor is None else int(self.cursor)


Item = TypeVar("Item", bound=View)


class Page(View, Generic[Item]):
    items: list[Item]
    next_cursor: str | None


class Download(View):
    """An answer that is a file, and not JSON."""

    content_type: str
    file_name: str
    body: bytes
