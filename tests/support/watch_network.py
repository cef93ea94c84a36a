"""Run inside a fresh network namespace: runs a command, and prints as JSON what it did on the network.

The namespace gets a LAN address and a default route that leads nowhere, so that any packet meant for the outside
is counted and none gets there. Proxy variables point at a recording mock.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
from commands import descendants, survivors

GATEWAY = "192.0.2.2"
with suppress(OSError):
    Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")  # or the kernel sends packets of its own
for step in (
    "link set lo up",
    "link add name lan0 type veth peer name lan1",
    "addr add 192.0.2.1/24 dev lan0",
    "link set lan0 up",
    "link set lan1 up",
    f"route add default via {GATEWAY}",
):
    subprocess.run(["ip", *step.split()], check=True)


def packets():
    return psutil.net_io_counters(pernic=True)["lan0"].packets_sent


proxy, proxied = socket.create_server(("127.0.0.1", 0)), []


def record():
    while True:
        with proxy.accept()[0] as connection:
            proxied.append(connection.recv(200).decode(errors="replace"))


threading.Thread(target=record, daemon=True).start()
address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
variables = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), address)
variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")

with tempfile.NamedTemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
    command = subprocess.Popen(sys.argv[1:], env=os.environ | variables, stdout=out, stderr=err)
    family, listening, page = set(), set(), None
    while command.poll() is None:
        family |= descendants(command.pid)
        listening |= {c.laddr.ip for c in psutil.net_connections("tcp") if c.status == psutil.CONN_LISTEN}
        if page is None and (links := [word for word in Path(out.name).read_text().split() if "http://" in word]):
            page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(links[0]).status
            time.sleep(2)
            command.send_signal(signal.SIGTERM)
        time.sleep(0.1)
    sent = packets()
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", (GATEWAY, 9))
    time.sleep(0.1)
    err.seek(0)
    seen = {
        "status": command.returncode,
        "stdout": Path(out.name).read_text(),
        "stderr": err.read(),
        "page": page,
        "packets": sent,
        "counter_works": packets() > sent,
        "proxied": proxied,
        "listening": sorted(listening),
        "processes": len(family),
        "left": [process.name() for process in survivors(family)],
    }
print(json.dumps(seen))
