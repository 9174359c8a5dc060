"""Runs a command and writes what the kernel counted for it, as JSON, to descriptor 3.

A child's peak memory starts at its parent's size, so the parent has to be this small process and not Node.
SIGUSR1 stops the clock, for a command that never exits by itself. SIGTERM is passed on.
"""

import json
import os
import signal
import sys
import time

ends = []
os.set_inheritable(3, False)
signal.signal(signal.SIGUSR1, lambda *_: ends.append(time.perf_counter()))
signal.signal(signal.SIGINT, lambda *_: None)  # The terminal sends it to the command as well.

start = time.perf_counter()
try:
    pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, setsigdef=[signal.SIGPIPE])
except OSError as error:
    sys.exit(str(error))
signal.signal(signal.SIGTERM, lambda *_: os.kill(pid, signal.SIGTERM))
_, status, usage = os.wait4(pid, 0)
ends.append(time.perf_counter())

report = {
    "seconds": ends[0] - start,
    "cpuSeconds": usage.ru_utime + usage.ru_stime,
    "peakMb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
}
os.write(3, json.dumps(report).encode())
sys.exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
