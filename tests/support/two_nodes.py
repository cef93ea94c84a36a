"""A Ray head with a dashboard and a worker node, on loopback. A line of input kills the worker node."""

import os
import sys
from pathlib import Path

Path("~/ray_bootstrap_config.yaml").expanduser().write_text("provider:\n  type: local\n")
os.environ |= {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",
}

from ray.cluster_utils import Cluster  # noqa: E402

quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 3}
head = {"num_cpus": 1, "include_dashboard": True, "dashboard_port": int(sys.argv[1]), "_system_config": quick}
cluster = Cluster(initialize_head=True, head_node_args=head | {"dashboard_agent_listen_port": 0})
try:
    worker = cluster.add_node(num_cpus=1)
    print("ready", flush=True)
    for _ in sys.stdin:
        cluster.remove_node(worker, allow_graceful=False)
        print("killed", flush=True)
finally:
    cluster.shutdown()
