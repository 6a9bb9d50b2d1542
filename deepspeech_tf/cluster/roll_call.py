"""Waiting for the other workers, and learning their addresses, before TensorFlow's server starts.

TensorFlow's own wait holds the GIL, so it hears no signal, and a peer's name may resolve only once
that peer runs. So each worker first listens on its port and calls them all. A caller says its
index, and is told the address that it came from and whether that is admitted.
"""

import contextlib
import ipaddress
import socket
import threading
import time

from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.cluster.firewall import Address, bound_socket
from deepspeech_tf.errors import UserError

_POLL_SECONDS, _CONNECT_SECONDS, _GREETING_SECONDS = 0.2, 3, 1
# A host's own name is often 127.0.1.1 to itself, and calls to that come from 127.0.0.1.
_LOOPBACK = frozenset(map(ipaddress.ip_address, ("127.0.0.1", "::1")))


def wait_for_workers(cluster: Cluster, timeout: float) -> set[Address]:
    """Return every address of the cluster's hosts, once they and this one admit each other."""
    return _RollCall(cluster, timeout).run()


class _RollCall:
    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self._cluster, self._timeout = cluster, timeout
        self._peers = set(range(len(cluster.addresses)))  # TensorFlow calls its own worker too.
        self._hosts: dict[int, set[Address]] = {}
        """Of the peers that have answered. Until then a name may still point to a former pod."""
        self._admitted: set[int] = set()
        self._admitted_by: set[int] = set()
        self._reasons = dict.fromkeys(self._peers, "does not answer")
        self._refusal: str | None = None
        self._is_over = threading.Event()

    def run(self) -> set[Address]:
        deadline = time.monotonic() + self._timeout
        with bound_socket(self._cluster.port) as listener, contextlib.ExitStack() as stack:
            stack.callback(self._is_over.set)
            listener.listen(socket.SOMAXCONN)
            listener.settimeout(_POLL_SECONDS)
            for peer in self._peers:
                threading.Thread(target=self._keep_calling, args=(peer,), daemon=True).start()
            while missing := self._peers - (self._admitted & self._admitted_by):
                if self._refusal:
                    raise UserError(self._refusal)
                if time.monotonic() > deadline:
                    raise UserError(self._gave_up(missing))
                with contextlib.suppress(OSError, ValueError):  # No caller, or not a worker.
                    self._answer(*listener.accept())
        return set(_LOOPBACK).union(*self._hosts.values())

    def _answer(self, connection: socket.socket, origin: tuple) -> None:
        with connection:
            connection.settimeout(_GREETING_SECONDS)
            peer, source = int(connection.recv(16)), _address(origin)
            if peer not in self._hosts:
                verdict = "later"
            else:
                verdict = "admitted" if source in self._hosts[peer] | _LOOPBACK else "refused"
            connection.sendall(f"{self._cluster.index} {verdict} {source}\n".encode())
        if verdict == "admitted":
            self._admitted.add(peer)
        elif verdict == "refused":
            # Anyone may claim to be a worker, so only the caller takes this as final.
            self._reasons[peer] = f"calls from {source}, which is not its listed address"

    def _keep_calling(self, peer: int) -> None:
        while not self._is_over.is_set():
            verdicts = self._call(peer)
            if "admitted" in verdicts:
                self._admitted_by.add(peer)
                return
            if "refused" in verdicts and "later" not in verdicts:
                self._refusal = (
                    f"This worker reaches {self._name(peer)} from {verdicts['refused']}, but is "
                    f"listed as {self._cluster.addresses[self._cluster.index]}, and workers admit "
                    "only listed addresses. In TF_CONFIG, list every worker by its address on one "
                    "network that they share. In Docker, use --network host."
                )
            self._is_over.wait(_POLL_SECONDS)

    def _call(self, peer: int) -> dict[str, str]:
        """Try each of the peer's addresses. Gives each verdict, and the source that it judged."""
        verdicts: dict[str, str] = {}
        try:
            found = socket.getaddrinfo(*self._cluster.endpoint(peer), type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            found = []
        if peer not in self._hosts:
            self._reasons[peer] = "does not answer" if found else "has a name that does not resolve"
        for family, *_, target in found:
            with contextlib.suppress(OSError, ValueError), socket.socket(family) as connection:
                connection.settimeout(_CONNECT_SECONDS)
                connection.connect(target)
                connection.settimeout(self._timeout)  # The peer says "admitted" only once.
                connection.sendall(b"%d\n" % self._cluster.index)
                index, verdict, source = connection.recv(128).decode().split()
                if int(index) == peer:
                    if peer not in self._hosts:
                        self._reasons[peer] = "answered, but has left or cannot reach this worker"
                    self._hosts[peer] = {_address(each) for *_, each in found}
                    verdicts[verdict] = source
            if "admitted" in verdicts:
                break
        return verdicts

    def _name(self, peer: int) -> str:
        return f"worker {peer} ({self._cluster.addresses[peer]})"

    def _gave_up(self, missing: set[int]) -> str:
        reasons = [f"{self._name(peer)} {self._reasons[peer]}" for peer in sorted(missing)]
        if len(reasons) > 5:
            reasons[5:] = [f"{len(reasons) - 5} more are missing"]
        return (
            f"Gave up after {self._timeout:g} s (--worker_timeout): {'; '.join(reasons)}. Check "
            "the list of workers and their logs, or raise the flag if they are slow to start."
        )


def _address(socket_address: tuple) -> Address:
    address = ipaddress.ip_address(socket_address[0].partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address
