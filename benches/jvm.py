"""How the Java peers are run, and what a running one has used."""

import os
from pathlib import Path

HEAP = "2g"
# This collector has the highest throughput.
COLLECTOR = "-XX:+UseParallelGC"
# The defaults of Java's consumer are small for a backlog.
CONSUMER = {"max.poll.records": "5000", "max.partition.fetch.bytes": str(4 * 2**20), "receive.buffer.bytes": "-1"}


def cpu_s(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
