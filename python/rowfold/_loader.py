"""Lets a checkout find the extension module, which an installed package has beside it."""

import os
from collections.abc import MutableSequence
from pathlib import Path

MODULE = "_native.abi3.so"


def extend(package_path: MutableSequence[str]) -> None:
    """A checkout's module is in $ROWFOLD_BUILD, or else in build/."""
    package = Path(__file__).resolve().parent
    if (package / MODULE).exists():
        return
    build = Path(os.environ.get("ROWFOLD_BUILD", package.parent.parent / "build")).resolve()
    if not (build / MODULE).exists():
        raise ImportError(
            f"{MODULE} is in neither {package} nor {build}: run `make`, with Python's headers"
        )
    package_path.append(str(build))
