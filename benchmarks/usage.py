"""What a process has used, as Linux tells it."""

import re
import time
from pathlib import Path


def processor_time(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # The clock that clock_getcpuclockid gives.


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6
