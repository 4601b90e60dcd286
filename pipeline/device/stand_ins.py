"""What takes the place of the C, C++ and host library headers, which NVRTC does not have."""

import re
from functools import cache

from pipeline.device.sources import INCLUDE

STAND_INS = INCLUDE / "stand_ins"


def is_host_header(name: str) -> bool:
    return bool(_host_headers().fullmatch(name))


@cache
def _host_headers() -> re.Pattern[str]:
    patterns = re.sub(r"#.*", "", (STAND_INS / "host_headers.txt").read_text()).split()
    return re.compile("|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in patterns))
