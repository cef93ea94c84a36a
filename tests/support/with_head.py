"""Run inside a fresh network namespace: runs a command beside `ray start --head`, and fails if the head ends too.

A stock head calls outside addresses. The namespace has no route to them, and the calls are switched off as well.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from commands import descendants, survivors

subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
Path("~/ray_bootstrap_config.yaml").expanduser().write_text("provider:\n  type: local\n")
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
ray = [sys.executable, "-m", "ray.scripts.scripts"]
silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
subprocess.run([*ray, "get-auth-token", "--generate"], check=True, **silent)
options = ["--head", "--block", "--num-cpus=2", "--num-gpus=1", "--include-dashboard=false"]
head = subprocess.Popen([*ray, "start", *options], **silent)
try:
    for _ in range(600):
        if Path(os.environ["RAY_TMPDIR"], "ray", "ray_current_cluster").exists():
            break
        time.sleep(0.1)
    status = subprocess.run(sys.argv[1:]).returncode
    sys.exit(status or (head.poll() is not None))
finally:
    family = descendants(head.pid)
    head.kill()
    for process in survivors(family):
        process.kill()
