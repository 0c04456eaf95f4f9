"""Prints the seconds that a command takes on so many Dask workers of one thread, once they are up.

Usage: on_workers.py WORKERS COMMAND...
"""

import logging
import subprocess
import sys
import time

from distributed import LocalCluster

if __name__ == "__main__":
    with LocalCluster(
        host="127.0.0.1",
        processes=True,
        n_workers=int(sys.argv[1]),
        threads_per_worker=1,
        memory_limit=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        command = [*sys.argv[2:], "--threads", "1", "--cluster", cluster.scheduler_address]
        start = time.perf_counter()
        subprocess.run(command, check=True)
        print(time.perf_counter() - start)
