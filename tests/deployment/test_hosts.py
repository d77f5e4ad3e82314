"""A server and three clients, each in a network namespace of its own, joined by a bridge."""

import os
import shutil
import subprocess
import time

import pytest
from deployed import ENDLESS_S, Files, await_senders, only_run, until

from airfed.lab.deployment.credentials import make_kits
from airfed.server.storage.run_folder import RunFolder

SERVER = "10.77.0.1"


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture
def hosts():
    """The namespaces' names, the server's first. No link leads out of them."""
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("network namespaces need root and iproute2")
    server, *clients = names = [f"airfed-{os.getpid()}-{number}" for number in range(4)]
    for name in names:
        ip(f"netns add {name}")
        ip(f"-n {name} link set lo up")
    ip(f"-n {server} link add hub up type bridge")
    ip(f"-n {server} address add {SERVER}/24 dev hub")
    for user, name in enumerate(clients):
        ip(f"-n {server} link add port{user} up master hub type veth peer name eth0 netns {name}")
        ip(f"-n {name} address add 10.77.0.{10 + user}/24 dev eth0")
        ip(f"-n {name} link set eth0 up")
    yield names
    for name in names:
        ip(f"netns del {name}")


@pytest.mark.slow
def test_a_run_goes_through_a_partition_and_a_killed_client(tmp_path, hosts, commands):
    def start(host, *arguments):
        return commands.start(*arguments, under=["nsenter", f"--net=/run/netns/{host}"])

    def client(user):
        return start(hosts[1 + user], "client", f"user-{user}.kit", "--files", files.path)

    make_kits(tmp_path, SERVER, 3)
    files = Files(tmp_path / "files", users=3)
    server = start(hosts[0], "server", "server.kit", files.scenario)
    clients = list(map(client, range(3)))
    round_ = await_senders(folder := only_run(tmp_path / "runs"), 3)

    # Off the bridge, its packets vanish without a word to either side.
    ip(f"-n {hosts[0]} link set port1 nomaster")
    round_ = await_senders(folder, 2, after=round_)
    until(lambda: "was lost" in clients[1].output(), pause_s=0.2)
    ip(f"-n {hosts[0]} link set port1 master hub")
    round_ = await_senders(folder, 3, after=round_)

    clients[2].kill()
    round_ = await_senders(folder, 2, after=round_)
    restarted, clients[2] = time.monotonic(), client(2)
    await_senders(folder, 3, after=round_)
    print(f"The killed client voted again {time.monotonic() - restarted:.1f} s after its restart.")

    files.hurry()
    assert [process.wait(ENDLESS_S) for process in (server, *clients)] == [0, 0, 0, 0]
    assert not commands.survivors()
    summary = RunFolder(folder).summary()
    assert [stretch["user"] for stretch in summary["missing_replies"]] == [1, 2]
    assert summary["participation"][0] == 1
    assert None not in summary["nmse_db_by_user"]
