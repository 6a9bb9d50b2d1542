"""The roll call and the firewall, among hosts made here, with a plain socket for TensorFlow's."""

import contextlib
import os
import random
import socket
from ipaddress import ip_address
from pathlib import Path

import pytest

from deepspeech_tf import UserError
from deepspeech_tf.cluster import firewall
from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.cluster.roll_call import wait_for_workers
from tests.support.hosts import Network

PORT, PATIENCE = 29500, 60


@pytest.fixture
def stack(monkeypatch):
    monkeypatch.setenv("TF_GRPC_REUSE_PORT", "false")
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def network(stack):
    return Network(stack)


def serve(admitted, family=socket.AF_INET6):
    with firewall.admitting_only(set(map(ip_address, admitted)), PORT):
        both = family == socket.AF_INET6
        return socket.create_server(("", PORT), family=family, reuse_port=True, dualstack_ipv6=both)


def call_roll(host, addresses, index, timeout=PATIENCE):
    return host.start(wait_for_workers, Cluster(tuple(addresses), index), timeout)


def test_only_listed_addresses_connect_in_a_large_cluster(stack, network):
    draw = random.Random(0).randbytes
    others = [ip_address(draw(size)) for size in (4, 16) for _ in range(64)]
    server, friend = network.host("10.77.0.1", "fd77::1"), network.host("10.77.0.2", "fd77::2")
    # Each word of an address counts, and an IPv4 address is not the end of an IPv6 one.
    near_misses = ["10.77.1.3", "fd78::3", "fd77:0:1::3", "fd77::1:0:3", "fd77::4", "::a4d:3"]
    admitted = [*others, *near_misses, "10.77.0.2", "fd77::2"]
    stack.enter_context(server.start(serve, admitted).result())
    stranger = network.host("10.77.0.3", "fd77::3")
    for address in ("10.77.0.1", "fd77::1"):
        assert friend.reaches(address, PORT)
        assert not stranger.reaches(address, PORT)


def test_a_host_without_ipv6_is_guarded_too(stack, network):
    server, friend, stranger = (network.host(f"10.77.0.{number}") for number in (1, 2, 3))
    server.start(Path("/proc/sys/net/ipv6/conf/all/disable_ipv6").write_text, "1").result()
    stack.enter_context(server.start(serve, ["10.77.0.2"], socket.AF_INET).result())
    assert friend.reaches("10.77.0.1", PORT)
    assert not stranger.reaches("10.77.0.1", PORT)


def test_a_server_that_escapes_the_rule_ends_the_process(network, monkeypatch, caplog):
    statuses = []
    monkeypatch.setattr(os, "_exit", statuses.append)
    network.host("10.77.0.1").start(serve, ["127.0.0.1"], socket.AF_INET).result().close()
    assert statuses == [1]
    assert f"cannot keep other hosts from port {PORT}" in caplog.text


def test_a_system_that_refuses_the_rule_starts_no_server(network, monkeypatch):
    monkeypatch.setattr(firewall, "_SO_ATTACH_REUSEPORT_CBPF", 9999)
    with pytest.raises(UserError, match="cannot keep other hosts"):
        network.host("10.77.0.1").start(serve, []).result()


def test_a_second_run_cannot_share_the_port(stack, network):
    host = network.host("10.77.0.1")
    stack.enter_context(host.start(serve, []).result())
    with pytest.raises(UserError, match=f"cannot listen on port {PORT}.*--worker_port"):
        host.start(serve, []).result()


def test_the_roll_call_finds_the_hosts_and_is_not_misled_by_another(network):
    first, second, stranger = (network.host(f"fd77::{number}") for number in (1, 2, 3))
    addresses = ["[fd77::1]:29500", "[fd77::2]:29500", "[fd77::2]:29501"]
    calls = [call_roll(first, addresses, 0), call_roll(second, addresses, 1)]
    with pytest.raises(UserError, match="from fd77::3"):
        call_roll(stranger, addresses, 1).result()
    calls.append(call_roll(second, addresses, 2))
    found = [set(map(str, call.result())) - {"127.0.0.1", "::1"} for call in calls]
    assert found == [{"fd77::1", "fd77::2"}] * 3


def test_workers_on_a_host_that_calls_itself_127_0_1_1_meet(network):
    host, addresses = network.host("10.77.0.1"), ["127.0.1.1:29500", "127.0.1.1:29501"]
    for call in [call_roll(host, addresses, index) for index in (0, 1)]:
        assert ip_address("127.0.0.1") in call.result()


def test_a_host_that_calls_from_an_unlisted_address_is_told_so(network):
    first, second = network.host("10.77.0.1"), network.host("10.77.0.20", "10.77.0.2")
    addresses = ["10.77.0.1:29500", "10.77.0.2:29500"]
    waiting = call_roll(first, addresses, 0, timeout=3)
    with pytest.raises(UserError, match=r"from 10.77.0.20, but is listed as 10.77.0.2:.*TF_CONFIG"):
        call_roll(second, addresses, 1).result()
    with pytest.raises(UserError, match=r"worker 1 \(10.77.0.2:29500\) calls from 10.77.0.20"):
        waiting.result()


def test_each_missing_worker_has_its_reason(network):
    addresses = ["10.77.0.1:29500", "10.77.0.1:29501", "bad..name:29500"]
    reasons = r"29501\) does not answer; worker 2 \(bad..name:29500\) has a name that does not"
    with pytest.raises(UserError, match=rf"1 s \(--worker_timeout\): worker 1 .*{reasons}"):
        call_roll(network.host("10.77.0.1"), addresses, 0, timeout=1).result()
