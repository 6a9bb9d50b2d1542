"""Keeping other hosts from TensorFlow's port, where whoever connects can run code.

TensorFlow listens on every interface and cannot be told whom to admit. Linux lets two sockets share
a port, with a BPF program that chooses one for each connection, and that needs no privileges.
"""

import contextlib
import ctypes
import ipaddress
import logging
import os
import selectors
import socket
import struct
import sys
from collections.abc import Collection, Iterator

from deepspeech_tf.errors import UserError

log = logging.getLogger(__name__)

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Instruction = tuple[int, int, int, int]  # Code, skip if true, skip if false, constant.

# From linux/filter.h and asm-generic/socket.h.
_LOAD_WORD, _LOAD_BYTE, _STORE, _RECALL, _SHIFT_RIGHT = 0x20, 0x30, 0x02, 0x60, 0x74
_SKIP, _IF_EQUAL, _RETURN = 0x05, 0x15, 0x06
_IP_HEADER = -0x100000 & 0xFFFFFFFF
_SO_ATTACH_FILTER, _SO_ATTACH_REUSEPORT_CBPF = 26, 51
# Sockets that share a port are numbered in the order in which they listen.
_TO_SINK, _TO_TENSORFLOW = (_RETURN, 0, 0, 0), (_RETURN, 0, 0, 1)
_DROP = (_RETURN, 0, 0, 0)


def bound_socket(port: int) -> socket.socket:
    """On every interface, and of the family that gRPC chooses: IPv6 too if loopback has it."""
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        bound = socket.socket(socket.AF_INET)
    else:
        bound = socket.socket(socket.AF_INET6)
        bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind(("", port))
    except OSError as error:
        bound.close()
        raise UserError(
            f"This worker cannot listen on port {port} ({error.strerror}): choose another in "
            "TF_CONFIG, or under Slurm with --worker_port."
        ) from error
    return bound


@contextlib.contextmanager
def admitting_only(hosts: Collection[Address], port: int) -> Iterator[None]:
    """Start TensorFlow's server inside this. The rule lasts as long as the process, as it does."""
    if sys.platform != "linux":
        log.warning("Whoever reaches port %d can run code as you: use a private network.", port)
        yield
        return
    refusal = (
        f"This system cannot keep other hosts from port {port}, where they could run code. Train "
        "on one host, or on Linux 4.6 or later outside a sandbox such as gVisor."
    )
    with bound_socket(port) as sink:
        try:
            # Only after binding, so that a port which another run holds is still an error.
            sink.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            _attach(sink, _SO_ATTACH_FILTER, [_DROP])
            sink.listen()
            _attach(sink, _SO_ATTACH_REUSEPORT_CBPF, _choice_by_source(hosts))
        except OSError as error:
            raise UserError(f"{refusal} ({error})") from error
        sink.detach()  # Closing it, even as Python exits, would make TensorFlow's socket the first.
    os.environ["TF_GRPC_REUSE_PORT"] = "true"
    try:
        yield
    finally:
        if _lets_strangers_in(hosts, port):
            log.error(refusal)
            os._exit(1)  # Nothing else stops the server.


def _choice_by_source(hosts: Collection[Address]) -> list[_Instruction]:
    program: list[_Instruction] = []
    for version, source_offset, words in ((4, 12, 1), (6, 8, 4)):
        part: list[_Instruction] = []
        for word in range(words):
            part += [(_LOAD_WORD, 0, 0, _IP_HEADER + source_offset + 4 * word)]
            part += [(_STORE, 0, 0, word)]
        for host in (host for host in hosts if host.version == version):
            for word, value in enumerate(struct.unpack(f"!{words}I", host.packed)):
                to_next_host = 2 * (words - word) - 1
                part += [(_RECALL, 0, 0, word), (_IF_EQUAL, 0, to_next_host, value)]
            part.append(_TO_TENSORFLOW)
        program += [(_LOAD_BYTE, 0, 0, _IP_HEADER), (_SHIFT_RIGHT, 0, 0, 4)]
        program += [(_IF_EQUAL, 1, 0, version), (_SKIP, 0, 0, len(part)), *part]
    return [*program, _TO_SINK]


def _attach(sink: socket.socket, option: int, program: list[_Instruction]) -> None:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    pointer = struct.pack("HP", len(program), ctypes.addressof(code))
    sink.setsockopt(socket.SOL_SOCKET, option, pointer)


def _lets_strangers_in(hosts: Collection[Address], port: int) -> bool:
    """Tries an unlisted loopback address many times, as without the rule Linux picks at random."""
    stranger = next(a for a in ipaddress.ip_network("127.0.0.0/8").hosts() if a not in hosts)
    with selectors.DefaultSelector() as answers, contextlib.ExitStack() as stack:
        for _ in range(32):
            probe = stack.enter_context(socket.socket())
            probe.bind((str(stranger), 0))
            probe.setblocking(False)
            probe.connect_ex(("127.0.0.1", port))
            answers.register(probe, selectors.EVENT_WRITE)
        return bool(answers.select(0.2))
