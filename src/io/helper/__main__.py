"""The program that reads and writes the formats of pyarrow and h5py for the command.

../helper.h is the other side. Libraries are imported only once the format is known.
"""

import contextlib
import os
import signal
import sys

if sys.hexversion < 0x030A0000:
    sys.exit(f"{sys.executable} is older than 3.10: name another in ROWFOLD_PYTHON")

import channel
from channel import Refusal, Settings, Tag

LEAST_PYARROW = 16


def require(library: str, purpose: str) -> None:
    try:
        __import__("numpy")
        version = __import__(library).__version__
    except ImportError as error:
        cause = str(error)
    else:
        if library != "pyarrow" or int(version.split(".")[0]) >= LEAST_PYARROW:
            return
        cause = f"version {version} is too old"
    raise Refusal(
        f'{purpose} need {library} ({cause}): install "rowfold[formats]" with pip, or run '
        f"`{sys.executable} -m pip install -U numpy {library}`. ROWFOLD_PYTHON can name another "
        "Python",
        Tag.UNAVAILABLE,
    )


def work(settings: Settings) -> None:
    kind = settings.get("read", "Parquet")
    require("h5py" if kind == "HDF5" else "pyarrow", f"{kind} files")
    if kind == "HDF5":
        import hdf5

        return hdf5.read(settings)
    import pyarrow as pa

    pa.set_cpu_count(int(settings["threads"]))
    if "write" in settings:
        import parquet_out

        return parquet_out.write(settings)
    if kind == "JSON Lines":
        import json_lines

        return json_lines.read(settings)
    import arrow_files

    return arrow_files.read(settings)


def refusal_for(error: Exception, settings: Settings) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, MemoryError):
        return Refusal("no memory", Tag.NO_MEMORY)
    if "write" in settings:
        return Refusal(f"cannot write it: {getattr(error, 'strerror', None) or error}")
    return Refusal(f"it cannot be read as {settings['read']}: {error}")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy would start threads that nothing uses
    words = [os.fsdecode(word) for word in channel.receive_list()]
    settings = {words[k]: words[k + 1] for k in range(0, len(words), 2)}
    if "read" in settings:
        channel.end_with_command()
    try:
        work(settings)
        channel.send(Tag.DONE)
    except Exception as error:
        refusal = refusal_for(error, settings)
        with contextlib.suppress(OSError):
            channel.say(refusal.tag, str(refusal))
    os._exit(0)  # threads may still be at work on the rest of a file that was refused


main()
