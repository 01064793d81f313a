"""Which columns of a table make the matrix, and which give text. The rules follow those of CSV."""

import dataclasses
import enum
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from channel import Refusal, Settings, Tag, listing, quote, say

ASIDES = 4
ID_LABELS = {"id", "unnamed: 0", "unnamed: 0.1"}
FIRST_ID_LABELS = ID_LABELS | {"", "index", "#"}
OWN_TABLES = (["index", "value"], ["index", "row", "column", "value"])


class Kind(enum.Enum):
    NUMBER = enum.auto()
    LIST = enum.auto()  # of numbers
    TIME = enum.auto()  # text, or the integers that it is stored as if it is asked for
    TEXT = enum.auto()
    OTHER = enum.auto()


@dataclasses.dataclass
class Field:
    name: str
    kind: Kind
    dtype: np.dtype[Any] = dataclasses.field(default_factory=lambda: np.dtype(float))
    is_index: bool = False  # pandas' own


@dataclasses.dataclass
class Choice:
    numbers: list[int]  # the matrix: columns of numbers, one of lists, or none
    texts: dict[int, int]  # a column for the tag of each list of names
    optional: int | None  # a column of names that nobody asked for, so it may hold nulls
    applied: list[str]  # the options that this settles


def parse_range(item: str, width: int) -> range | None:
    """N, N-M or N-."""
    match = re.fullmatch(r"([0-9]+)(-([0-9]*))?", item)
    if not match:
        return None
    return range(int(match[1]), int(match[3] or width - 1 if match[2] else match[1]) + 1)


def find(fields: Sequence[Field], flag: str, item: str) -> Sequence[int]:
    """A name wins over an index."""
    named = [c for c, field in enumerate(fields) if field.name == item]
    if len(named) > 1:
        raise Refusal(f"{flag}: {len(named)} columns are called {quote(item)}; give an index")
    found = named or parse_range(item, len(fields))
    if found is None:
        names = listing(field.name for field in fields)
        raise Refusal(f"{flag}: no column is called {quote(item)}; the columns are {names}")
    if not found or found[-1] >= len(fields):
        raise Refusal(
            f"{flag}: {quote(item)} is not within the file's columns, 0 to {len(fields) - 1}"
        )
    return found


def find_one(fields: Sequence[Field], flag: str, item: str) -> int:
    found = find(fields, flag, item)
    if len(found) > 1:
        raise Refusal(f"{flag} takes one column, not {item}")
    return found[0]


def find_text(fields: Sequence[Field], flag: str, item: str) -> int:
    column = find_one(fields, flag, item)
    if fields[column].kind in (Kind.LIST, Kind.OTHER):
        raise Refusal(f"{flag}: the column {quote(item)} does not hold one text or number a row")
    return column


def split_items(text: str) -> list[str]:
    """Between commas. An item in quotes may hold some."""
    items = re.findall(r'\s*("(?:[^"]|"")*"|[^,]*?)\s*,', text + ",")
    return [item[1:-1].replace('""', '"') if item[:1] == '"' else item for item in items]


def listed_columns(fields: Sequence[Field], text: str, taken: dict[int, str]) -> list[int]:
    numbers: dict[int, None] = {}
    for item in split_items(text):
        for column in find(fields, "--columns", item):
            if column in numbers:
                raise Refusal(f"--columns: column {column} is asked for twice")
            if column in taken:
                raise Refusal(f"--columns asks for column {column}, which {taken[column]} takes")
            numbers[column] = None
    return list(numbers)


def implied_names(fields: Sequence[Field], of_lists: bool) -> int | None:
    """Beside embeddings, a first column of text is more often the documents than their names."""
    labels = [field.name.lower() for field in fields]
    usable = [c for c, field in enumerate(fields) if field.kind not in (Kind.LIST, Kind.OTHER)]
    if len(fields) == 1 or labels in OWN_TABLES:
        return None
    if 0 in usable and labels[0] in FIRST_ID_LABELS:
        return 0
    index = next((c for c in usable if fields[c].is_index), None)
    is_text = fields[0].kind in (Kind.TEXT, Kind.TIME) and not of_lists
    return 0 if index is None and is_text else index


def default_columns(fields: Sequence[Field], taken: dict[int, str]) -> list[int]:
    """The columns of numbers, or else the only one of lists."""
    free = [c for c, field in enumerate(fields) if c not in taken and not field.is_index]
    lists = [c for c in free if fields[c].kind == Kind.LIST]
    implied = implied_names(fields, bool(lists))
    numbers = [c for c in free if fields[c].kind == Kind.NUMBER and c != implied]
    if lists and len(lists + numbers) > 1:
        raise Refusal(
            f"choose a column of lists, as FILE:COLUMN: {listing(fields[c].name for c in lists)}"
            + "; or columns of numbers, with --columns" * bool(numbers)
        )
    if not lists + numbers:
        names = listing(field.name for field in fields)
        raise Refusal(f"no column of numbers is left to read; the columns are {names or 'none'}")
    for column in numbers:
        if len(numbers) > 1 and fields[column].name.lower() in ID_LABELS:
            raise Refusal(
                f"the column {quote(fields[column].name)} could be data, or only number the rows; "
                "give --id to take it for their names, or --columns to read it"
            )
    if skipped := [fields[c].name for c in free if c != implied and c not in lists + numbers]:
        say(Tag.NOTE, f"skipped what holds no numbers: {listing(skipped)}")
    return lists + numbers


def choose_keys(fields: Sequence[Field], member: str | None) -> Choice:
    columns = [c for c, field in enumerate(fields) if not field.is_index]
    if member is None and len(columns) != 1:
        names = listing(field.name for field in fields)
        raise Refusal(f"choose the column of keys, as FILE:COLUMN: {names}")
    column = find_text(fields, "FILE:COLUMN", str(columns[0]) if member is None else member)
    return Choice([], {Tag.NAMES: column}, None, ["keys"])


def choose_texts(fields: Sequence[Field], settings: Settings) -> tuple[Choice, dict[int, str]]:
    """Also gives the option that takes each column."""
    choice, taken = Choice([], {}, None, ["--id", "--by"]), {}
    for flag in ("--id", "--by"):
        if flag in settings:
            column = choice.texts[Tag.NAMES] = find_text(fields, flag, settings[flag])
            taken[column] = flag
    for n in range(ASIDES):
        name, needs = settings.get(f"aside {n}"), settings.get(f"flag {n}")
        choice.applied.append(f"aside {n}")
        if name is not None and needs:
            column = choice.texts[Tag.ASIDE + n] = find_text(fields, needs, name)
            taken[column] = needs
        else:
            taken |= {c: "a filter" for c, field in enumerate(fields) if field.name == name}
    return choice, taken


def choose(fields: Sequence[Field], settings: Settings) -> Choice:
    member, columns = settings.get("member"), settings.get("--columns")
    if "keys" in settings:
        return choose_keys(fields, member)
    choice, taken = choose_texts(fields, settings)
    if member is not None:
        choice.numbers = [find_one(fields, "FILE:COLUMN", member)]
    elif columns is not None:
        choice.numbers = listed_columns(fields, columns, taken)
        choice.applied.append("--columns")
    else:
        choice.numbers = default_columns(fields, taken)
    for field in (fields[c] for c in choice.numbers):
        if field.kind in (Kind.TEXT, Kind.OTHER):
            raise Refusal(f"the column {quote(field.name)} holds neither numbers nor lists of them")
        if field.kind == Kind.LIST and len(choice.numbers) > 1:
            raise Refusal(f"the column {quote(field.name)} holds lists, so it is read alone")
    implied = implied_names(fields, fields[choice.numbers[0]].kind == Kind.LIST)
    if "transpose" in settings:
        choice.texts.pop(Tag.NAMES, None)
    if implied is None or implied in (*choice.numbers, *taken):
        return choice
    if any(name in settings for name in ("--id", "--by", "transpose")):
        if member is None and columns is None:
            say(Tag.NOTE, f"skipped the row names in {quote(fields[implied].name)}")
        return choice
    say(Tag.NOTE, f"row names from {quote(fields[implied].name)}")
    if "shows no names" not in settings:
        choice.texts[Tag.NAMES] = choice.optional = implied
    return choice
