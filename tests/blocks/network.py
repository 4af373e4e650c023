"""Hosts as network and mount namespaces, joined by a bridge in this process's own namespace."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

SCHEDULER = "tcp://10.0.0.2:8786"
# Dask gives a silent host up after 30 s, or after no less than 11, which LONG_CUT outlasts.
IMPATIENT = {"distributed.comm.timeouts.tcp": "11s", "distributed.comm.timeouts.connect": "3s"}
SHORT_CUT = 0.5
LONG_CUT = 16


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


def start_switch():
    """Refuses to touch a real network."""
    links = subprocess.check_output(["ip", "-oneline", "link"], text=True)
    assert "ether" not in links, "run this through test_hosts.py"
    ip("link set lo up")
    ip("link add switch type bridge")
    ip("address add 10.0.0.1/24 dev switch")
    ip("link set switch up")


class Link:
    def __init__(self, name):
        self.name = name
        self.repair = None

    def cut(self, seconds):
        ip(f"link set {self.name} down")
        self.repair = threading.Timer(seconds, ip, [f"link set {self.name} up"])
        self.repair.start()

    def await_repair(self):
        if self.repair:
            self.repair.join()


class Host:
    """It has an address, and an empty disk of its own at the path `disk`."""

    def __init__(self, number, disk):
        self.address = f"10.0.0.{number}"
        self.disk = disk
        self.link = Link(f"port{number}")
        self.process = None
        script = 'mount -t tmpfs disk "$0" && echo && exec sleep infinity'
        command = ["unshare", "--net", "--mount", "sh", "-c", script, disk]
        self.holder = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline()
        self.inside = ["nsenter", f"--target={self.holder.pid}", "--net", "--mount"]
        ip(f"link add {self.link.name} type veth peer name card netns {self.holder.pid}")
        ip(f"link set {self.link.name} master switch up")
        for step in (
            "link set lo up",
            f"address add {self.address}/24 dev card",
            "link set card up",
        ):
            subprocess.run([*self.inside, "ip", *step.split()], check=True)

    def put(self, name, content):
        command = [*self.inside, "sh", "-c", 'cat >"$0"', self.disk / name]
        subprocess.run(command, input=content, check=True)

    def start_dask(self, *arguments):
        settings = {f"DASK_{key.upper().replace('.', '__')}": x for key, x in IMPATIENT.items()}
        paths = {"TMPDIR": str(self.disk), "PYTHONPATH": os.getcwd()}
        command = [sys.executable, "-m", "dask", *arguments, "--host", self.address]
        self.process = subprocess.Popen(
            [*self.inside, *command, "--no-dashboard"],
            env=os.environ | settings | paths | {"OMP_NUM_THREADS": "1"},
        )

    def kill(self):
        with suppress(AttributeError):
            self.process.kill()
            self.process.wait()


def ensure_workers(client, hosts):
    """Start a worker on each host whose last one the scheduler no longer has."""
    for host in hosts:
        host.link.await_repair()
    deadline = time.monotonic() + 120
    for host in hosts:
        if not any(host.address in worker for worker in client.nthreads()):
            host.kill()
            host.start_dask("worker", SCHEDULER, "--nthreads", "1", "--no-nanny")
    while len(client.nthreads()) < len(hosts):
        assert time.monotonic() < deadline
        time.sleep(0.1)
