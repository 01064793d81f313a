"""Messages to and from the command, on the socket that is standard input."""

import enum
import os
import select
import struct
import threading
from collections.abc import Iterable, Mapping

Settings = Mapping[str, str]

SOCKET = 0
FILE = 4  # the descriptor of what is read or written
HEAD = struct.Struct("=qq")
SENDING = threading.RLock()
LONGEST_QUOTE, MOST_LISTED = 60, 8


class Tag(enum.IntEnum):
    """As rf_tag."""

    DONE = ord(".")
    REFUSED = ord("E")
    UNAVAILABLE = ord("U")
    NO_MEMORY = ord("M")
    NOTE = ord("N")
    WARNING = ord("W")
    PIECE = ord("p")
    MATRIX = ord("m")
    APPLIED = ord("a")
    NAMES = ord("r")
    COLUMN_NAMES = ord("c")
    CORNER = ord("k")
    ASIDE = ord("0")


class Refusal(Exception):
    """An error whose text is fit for the user."""

    def __init__(self, text: str, tag: Tag = Tag.REFUSED) -> None:
        super().__init__(text)
        self.tag = tag


def file_path() -> str:
    """Opening it gives a position of one's own."""
    return f"/proc/self/fd/{FILE}"


def quote(name: str) -> str:
    return f'"{name[:LONGEST_QUOTE]}{"..." * (len(name) > LONGEST_QUOTE)}"'


def listing(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - MOST_LISTED
    return ", ".join(map(quote, names[:MOST_LISTED])) + f" and {more} more" * (more > 0)


def send(tag: int, *parts: bytes, after: bytes | memoryview = b"") -> None:
    """The parts make one message, and `after` follows it."""
    with SENDING, open(SOCKET, "wb", closefd=False) as socket:
        socket.writelines([HEAD.pack(tag, sum(map(len, parts))), *parts, after])


def lend(tag: int, message: bytes, data: memoryview) -> None:
    """The message says where `data` is. That is sent too if the command cannot copy it."""
    with SENDING:
        send(tag, message)
        if not receive():
            with open(SOCKET, "wb", closefd=False) as socket:
                socket.write(data)


def say(tag: Tag, text: str) -> None:
    """Sends one line, which cannot steer a terminal."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(text.split()))
    send(tag, line.encode())


def receive_exactly(size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        count = os.readv(SOCKET, [rest])
        if count == 0:
            os._exit(1)  # the command is gone
        rest = rest[count:]
    return data


def receive() -> bytearray | None:
    """The next message, or None after the last."""
    tag, size = HEAD.unpack(receive_exactly(HEAD.size))
    return None if tag == Tag.DONE else receive_exactly(size)


def receive_list() -> list[bytes]:
    return bytes(receive() or b"").split(b"\0")[:-1]


def end_with_command() -> None:
    """If it is killed, this process ends too, even in the middle of a long call."""

    def wait() -> None:
        hang_up = select.poll()
        hang_up.register(SOCKET, select.POLLRDHUP)
        hang_up.poll()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
