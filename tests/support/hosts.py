"""Hosts on one machine: network namespaces that share a bridge, with no route to anything else."""

import ctypes
import os
import socket
import subprocess
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

CLONE_NEWNET = 0x40000000


class Host:
    def __init__(self, stack):
        self.name = f"dstf-{uuid.uuid4().hex[:8]}"
        try:
            subprocess.run(["ip", "netns", "add", self.name], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs iproute2, and the right to make network namespaces")
        stack.callback(subprocess.run, ["ip", "netns", "delete", self.name], check=True)
        self.ip("link set lo up")
        self._names = Path(stack.enter_context(tempfile.TemporaryDirectory()), "hosts")
        self.knows("127.0.0.1 localhost")
        # `ip netns exec` gives the command its own mounts.
        own_names = f'mount --bind {self._names} /etc/hosts && exec "$@"'
        self.prefix = ["ip", "netns", "exec", self.name, "sh", "-c", own_names, "-"]

    def ip(self, words):
        subprocess.run(["ip", "-n", self.name, *words.split()], check=True)

    def knows(self, *lines):
        """Set the /etc/hosts of the commands that run under `prefix`."""
        self._names.write_text("".join(f"{line}\n" for line in lines))

    def start(self, function, *arguments):
        """Call it in a thread that is on this host, as are the threads that it starts."""

        def inside():
            with open(f"/run/netns/{self.name}") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                    raise OSError(os.strerror(ctypes.get_errno()))
            return function(*arguments)

        thread = ThreadPoolExecutor(1)
        future = thread.submit(inside)
        thread.shutdown(wait=False)
        return future

    def reaches(self, address, port):
        """False if nothing answers. No route, or a closed port, is an error."""
        try:
            self.start(socket.create_connection, (address, port), 0.5).result().close()
        except TimeoutError:
            return False
        return True


class Network:
    def __init__(self, stack):
        self._stack, self._switch = stack, Host(stack)
        self._switch.ip("link add switch up type bridge")

    def host(self, *addresses):
        host = Host(self._stack)
        self._switch.ip(f"link add {host.name} type veth peer name wire netns {host.name}")
        self._switch.ip(f"link set {host.name} master switch up")
        for address in addresses:
            host.ip(f"address add {address}/{'64 nodad' if ':' in address else 24} dev wire")
        host.ip("link set wire up")
        return host
