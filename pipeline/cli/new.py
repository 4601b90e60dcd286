"""`kernelbed new NAME`: a working kernel and its experiment file, to start from."""

import argparse
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.resources import KERNELS

_STARTER = "starter"
# Words of C++, and of the starter, that cannot name its function.
_TAKEN = (
    "auto bool break case char class const continue default delete do double else enum export extern float for "
    "friend goto if inline int long main namespace new operator private public register return short signed sizeof "
    "static struct switch template this throw try typedef union unsigned using virtual void volatile while and or not "
    "xor true false null BLOCK"
)


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="kernelbed new", description="Write NAME.cu and NAME.yaml, which pass as they are."
    )
    parser.add_argument("name", metavar="NAME", type=Path, help="the kernel's name, which may follow a folder")
    target: Path = parser.parse_args(argv).name
    name = target.stem if target.suffix in (".cu", ".yaml") else target.name
    if not re.fullmatch(r"[A-Za-z][\w-]{0,99}", name, re.ASCII):
        raise ConfigError(
            f"new: `{name}` cannot name a kernel. Start with a letter, then use letters, digits, _ and -."
        )
    function = name.replace("-", "_") + ("_kernel" if name in _TAKEN.split() else "")

    paths = [target.with_name(name + suffix) for suffix in (".cu", ".yaml")]
    try:
        for path in paths:
            if path.exists():
                raise ConfigError(f"new: {path} exists, and nothing was written. Choose another name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        for path in paths:
            text = (KERNELS / "examples" / f"{_STARTER}{path.suffix}").read_text(encoding="utf-8")
            with path.open("x", encoding="utf-8") as file:
                file.write(re.sub(rf"{_STARTER}(\.?)", lambda found: f"{name}." if found[1] else function, text))
    except OSError as error:
        raise ConfigError(f"new: cannot write {error.filename}: {error.strerror}. Choose another folder.") from None
    print(f"Wrote {paths[0]} and {paths[1]}. Run it with:\n\n    kernelbed {shlex.quote(str(paths[1]))}")
    return 0
