"""launch.py REPORT CORES TIMEOUT COMMAND...: runs the command on that many cores, and writes down what it used.

A child's ru_maxrss starts at its parent's peak. So the parent is this bare interpreter, of about 9 MB.
"""

import os
import signal
import sys
import time


def main() -> int:
    report, cores, timeout, *command = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    started = time.perf_counter()
    child = os.posix_spawn(command[0], command, os.environ)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(int(timeout))
    _, status, usage = os.wait4(child, 0)
    wall = time.perf_counter() - started
    signal.alarm(0)
    with open(report, "w") as file:
        print(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=file)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main())
