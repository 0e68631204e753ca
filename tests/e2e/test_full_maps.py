"""Each row of docs/limits.md: the map is filled, no denial is lifted, and it is reported."""

import contextlib
import re
import signal
import socket
from pathlib import Path

import pytest
from harness import ENGINE, REPO, ROOT, Picket, User, machine, maps, policy_file, wait_for
from harness.dns_session import script
from harness.dns_wire import record, reply
from places import PROBE, enter, first_act, make, own_cgroup, readable_key, watching
from sessions import (
    ask,
    coded,
    guarding,
    is_alive,
    listed,
    process_state,
    ready,
    session_of,
    statuses,
)

sealed = pytest.mark.sealed_only
one_guest = pytest.mark.one_guest

# Answers each line of shell with its status. It starts a process only if the line does.
SHELL = 'exec 2>/dev/null; echo ready; while read -r line; do eval "$line"; echo $?; done'
# The same for Python: the answer is the value of an expression.
PYTHON = script("import sys\nprint('ready')\nfor line in sys.stdin:\n    print(eval(line))")
UNUSED = {("threads", "lsm"), ("folder_lives", "compat")}
GOOD, OTHER = "192.0.2.10", "192.0.2.20"


def documented():
    """From the name of each map in the table to its limit."""
    table = (REPO / "docs/limits.md").read_text().partition("\n### ")[0]
    return dict(re.findall(r"^\| `(\w+)` \| ([^|]*) \|", table, re.M))


@pytest.fixture(scope="module")
def picket():
    """A daemon of its own, since the shared one's maps hold what other tests left."""
    with contextlib.closing(Picket()) as own:
        yield own.start_daemon()


@pytest.fixture
def tables(picket):
    """The maps, once the tasks of earlier tests have left them."""
    with maps.maps_of(picket) as found, machine.reaping():
        wait_for(lambda: not listed(picket) and not found["members"].keys(), "no members")
        yield found


@contextlib.contextmanager
def stopped(picket):
    picket.daemon.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: process_state(picket.daemon.pid) == "T", "the daemon to stop")
        yield
    finally:
        picket.daemon.send_signal(signal.SIGCONT)


def reads(shell, path):
    return ask(shell, f"true <{path}") == "0"


def told(running, status):
    """Waits for the session's status events of one sort, and returns their messages."""

    def messages():
        events = coded(running.events, "status")
        return [event["message"] for event in events if event.at("unmapped.status") == status]

    return wait_for(messages, f"a {status} event")


def losses(events, reason):
    return sum(
        e["count"] for e in events.where(kind="loss") if e.at("unmapped.gap.reason") == reason
    )


def assert_does_not_start(picket, user, why, **options):
    result = picket.run(["touch", "ran"], caller=user, log=None, **options)
    assert result.status == 125 and why in result.stderr, result
    assert not (user.home / "ran").exists()


def wait_for_one_policy(tables):
    """The policy of the start-up proof goes a little later, which makes room."""
    wait_for(lambda: maps.policies(tables) == 1, "other policies to go")


@pytest.mark.no_kernel
def test_every_map_has_its_row():
    assert set(documented()) == maps.declared("lsm") | maps.declared("compat")


@one_guest
def test_the_stated_limits_are_the_loaded_ones(tables):
    stated = {name: re.match(r"[\d,]+( MiB)?", limit) for name, limit in documented().items()}
    numbers = {
        name: int(re.sub(r"\D", "", match[0])) << (20 if match[1] else 0)
        for name, match in stated.items()
        if match and name in tables and (name, ENGINE) not in UNUSED
    }
    assert len(numbers) > 10, (documented(), tables)
    assert numbers == {name: tables[name].limit for name in numbers}


@one_guest
@pytest.mark.thorough("6.12")
def test_labels(picket, tables, user):
    secret = user.mkdir(".aws") / "credentials"
    plain, spare = user.write("plain"), user.mkdir("spare")
    shell = ready(picket.start(SHELL, caller=user))
    wait_for_one_policy(tables)
    with tables["labels"].filled():
        user.write(secret)
        if ENGINE == "compat":
            told(shell, "labels_full")
        secret.rename(spare / "moved")
        user.run(["cat", spare / "moved"], check=True)
        assert not reads(shell, spare / "moved") and reads(shell, plain)
        if ENGINE == "lsm":
            user.write(".aws/sso/cache/token").parent.rename(spare / "cache")
            assert not reads(shell, spare / "cache/token")
            (spare / "cache/token").rename(spare / "token")
            assert not reads(shell, spare / "token")
        told(shell, "labels_full")
        assert_does_not_start(picket, user, "cannot label", policy=guarding(plain))
    assert not reads(shell, spare / "moved")
    assert shell.finish().events.denied.where(target=spare / "moved")[0].rule == "limit.bound"


@one_guest
@pytest.mark.also_without_bpf
@pytest.mark.parametrize("name", ["members", pytest.param("threads", marks=sealed)])
def test_tasks(picket, tables, user, name):
    secret, loot = user.write(".aws/credentials"), user.home / "loot"
    steal = f'(read -r text <{secret} && echo "$text" >{loot})'
    user.run(steal, check=True)
    loot.unlink()
    other, shell = (ready(picket.start(SHELL, caller=user)) for _ in range(2))
    with tables[name].filled():
        assert_does_not_start(picket, user, "tasks")
        assert not reads(other, secret)
        # This returns once the child has closed its output too, if there is a child.
        result = shell.finish(f"{steal}\n")
    assert not loot.exists() and result.status == (2 if ENGINE == "lsm" else -signal.SIGKILL)
    assert result.events.denied.one().rule == "limit.tasks"
    assert ask(other, "/bin/true") == "0"


@sealed
def test_one_session_cannot_fill_the_members_with_doomed_children(picket, tables, user):
    count = tables["members"].limit * 5 // 8
    result = picket.run(["hoard", count, 60], user=user, record="violations")
    assert (result.status, result.stdout) == (-signal.SIGKILL, "")
    assert {event.rule for event in result.events.denied} == {"limit.tasks"}


@sealed
@pytest.mark.thorough("sealed")
def test_one_user_cannot_fill_the_members(picket, tables, user):
    members, quiet = tables["members"], {"record": "violations"}
    count = members.limit // 2 - 100
    picket.start(["hoard", count, 600], user=user, **quiet)
    wait_for(lambda: len(members.keys()) > count, "the first session's tasks")
    second = picket.start(["hoard", count, 600], user=user, **quiet)
    wait_for(lambda: second.process.poll() or len(members.keys()) > 2 * count, "the second's")
    assert picket.run(["hoard", 1000, 1], user=User.create(), **quiet).stdout == "signal 14\n"
    assert {event.rule for event in second.finish().events.denied} == {"limit.tasks"}


@one_guest
@pytest.mark.guest_only
def test_shielded(picket, tables, user):
    wait_for(lambda: len(tables["shielded"].keys()) == 1, "earlier launchers to go")
    with tables["shielded"].filled():
        assert_does_not_start(picket, user, "shield")


@sealed
def test_sessions(picket, tables, user):
    table, secret = tables["sessions"], user.write(".aws/credentials")
    shell = ready(picket.start(SHELL, caller=user))
    free = [slot for slot in range(table.limit) if not any(table.get(table.key(slot))[:8])]
    with table.occupied(free, b"stranger"):
        assert_does_not_start(picket, user, "sessions are running already")
        assert not reads(shell, secret)


@sealed
def test_bindings(new_picket, user):
    picket, key = new_picket().start_daemon(), readable_key(user)
    parent = make(own_cgroup() / "watched")
    with maps.maps_of(picket) as tables, watching(picket, parent, "--per-child"):
        with tables["bindings"].filled():
            assert first_act(PROBE, enter(make(parent / "one")), key)
            wait_for(lambda: "not_attached" in statuses(picket.events()), "the announcement")


@sealed
def test_a_task_that_enters_a_watched_cgroup_while_members_is_full(picket, tables, user):
    key, cgroup = readable_key(user), make(own_cgroup() / "watched")
    with watching(picket, cgroup), tables["members"].filled():
        result = ROOT.run([PROBE, f"{enter(cgroup)}; read {key}"])
        assert result.stdout == "" and "signal 9" in result.stderr
        wait_for(lambda: "not_attached" in statuses(picket.events()), "the announcement")


@sealed
def test_dns_states(picket, tables, user):
    with tables["dns_states"].filled():
        assert_does_not_start(picket, user, "DNS budget")


@sealed
def test_images(new_picket, user):
    picket, guarded = new_picket().start_daemon(), user.write("guarded")
    shell = ready(picket.start(SHELL, user=user, policy=guarding(guarded)))
    with maps.maps_of(picket) as tables, tables["images"].inner(0) as fd:
        wait_for_one_policy(tables)
        table = tables["images"]
        free = [slot for slot in range(table.limit) if not table.get(table.key(slot))]
        table.put(b"".join(map(table.key, free)), table.key(fd))
    assert_does_not_start(picket, user, "policies are loaded already")
    change = picket.cli("policy", "apply", policy_file({}), "--session", session_of(shell))
    assert change.status == 1 and "policies are loaded already" in change.stderr
    assert not reads(shell, guarded)


@sealed
@pytest.mark.parametrize("name", ["labels", "members"])
def test_a_collector_takes_over_though_its_proof_finds_no_room(new_picket, user, name):
    picket, secret = new_picket().start_daemon(), user.write(".aws/credentials")
    shell = ready(picket.start(SHELL, caller=user))
    with maps.maps_of(picket) as tables:
        wait_for_one_policy(tables)
        wait_for(lambda: len(tables["members"].keys()) == 1, "the proof's tasks to go")
        picket.stop_daemon(signal.SIGKILL)
        with tables[name].filled():
            picket.start_daemon()
            assert "unproved" in statuses(picket.events())
            assert not reads(shell, secret)
            picket.cli("kill", session_of(shell), check=True)


def all_busy(tables):
    return tables["work_areas"].occupied(range(tables["work_areas"].limit), b"\1")


@one_guest
def test_work_areas(picket, tables, user, servers):
    secret, server = user.write(".aws/credentials"), servers.tcp()
    rules = [{"id": "test.port", "connect": [f"{server.host}:{server.port}"]}]
    connect = f"true <>/dev/tcp/{server.host}/{server.port}"
    user.run(["bash", "-c", f"{connect} && true <{secret}"], check=True)
    shell = ready(picket.start(["bash", "-c", SHELL], user=user, policy={"rules": rules}))
    with all_busy(tables):
        assert not reads(shell, secret) and ask(shell, connect) == "1"
        if ENGINE == "lsm":
            user.write(".aws/new").rename(user.home / "moved")
    assert ENGINE == "compat" or not reads(shell, user.home / "moved")
    assert losses(shell.finish().events, "no_scratch") >= 2


@sealed
def test_with_no_work_area_an_unmarked_file_is_not_let_through(picket, tables, user):
    shell = picket.start(f"echo $$; {SHELL}", caller=user)
    pid = int(shell.readline())
    ready(shell)
    with stopped(picket), all_busy(tables):
        secret = user.write(".aws/credentials")
        user.run(["cat", secret], check=True)
        shell.send(f"true <{secret}")
        wait_for(lambda: not is_alive(pid), "the shell to be killed")
    result = shell.finish()
    assert result.stdout == "" and losses(result.events, "no_scratch")


@one_guest
@pytest.mark.guest_only
@pytest.mark.parametrize(
    ("room", "status"), [(1, "1"), (1000, "0")], ids=["socket_marks", "proxy_readers"]
)
def test_socket_storage(picket, tables, user, servers, room, status):
    """It counts against a setting that before Linux 6.8 is the whole machine's."""
    server, setting = servers.tcp(), Path("/proc/sys/net/core/optmem_max")
    line = f"echo 'CONNECT a.example:443 HTTP/1.1' >/dev/tcp/{server.host}/{server.port}"
    shell = ready(picket.start(["bash", "-c", SHELL], caller=user))
    assert ask(shell, line) == "0"
    before = setting.read_text()
    setting.write_text(str(room))
    try:
        user.run(["bash", "-c", line], check=True)
        assert ask(shell, line) == status
    finally:
        setting.write_text(before)
    events = shell.finish().events
    assert losses(events, "no_scratch") == 1 and events.one(kind="proxy")


@sealed
@pytest.mark.parametrize("name", ["proxy_claims", "proxy_listeners"])
def test_a_forgotten_bridge_is_recorded_too(picket, tables, user, servers, name):
    bridge = ready(picket.start(PYTHON, caller=user))
    assert ask(bridge, "bool(socket.create_server(('127.0.0.1', 0)))") == "True"

    def relay():
        place = f"socket.create_connection(('127.0.0.1', {servers.tcp().port}))"
        assert ask(bridge, f"bool(sent({place}, b'CONNECT a.example:443 ').recv(1))") == "True"

    relay()
    relay()
    tables[name].flood()
    relay()
    assert len(bridge.finish().events.where(kind="proxy")) == 2


@sealed
def test_memo(picket, tables, user):
    secret, plain = user.write(".aws/credentials"), user.write("plain")
    shell = ready(picket.start(SHELL, caller=user))
    assert reads(shell, plain) and reads(shell, plain)
    with tables["memo"].occupied(range(tables["memo"].limit), b"\xa5" * tables["memo"].value_size):
        assert reads(shell, plain) and not reads(shell, secret)
    assert len(shell.finish().events.where(kind="file", target=plain)) == 2


@sealed
def test_alerts(picket, tables, user):
    secret = user.write(".aws/credentials")
    flood, quiet = (ready(picket.start(SHELL, caller=user, log=None)) for _ in range(2))
    count = tables["alerts"].limit // 200
    with stopped(picket):
        tries = f"n=0; while [ $n != {count} ] && ! true <{secret}; do n=$((n+1)); done"
        assert ask(flood, f"{tries}; [ $n = {count} ]") == "0" and not reads(quiet, secret)
    sessions = [entry["id"] for entry in listed(picket)]
    for running in (flood, quiet):
        running.finish()
    loud, calm = (picket.events("--session", session) for session in sessions)
    assert 0 < losses(loud, "alert_ring_full") == count - len(loud.denied)
    assert len(calm.denied) == 1


@pytest.fixture
def browser(picket, tables, user, servers):
    """A session that may reach good.example, and no new place once it has read a secret."""
    for host in (GOOD, OTHER):
        servers.tcp(host, 443)
    egress = {"default": "deny", "allow": ["good.example:443"], "after_exposure": "deny"}
    return ready(picket.start(PYTHON, user=user, policy={"egress": egress}))


def reach(browser, host):
    return ask(browser, f"reach('{host}', 443)")


@sealed
def test_dns_grants_and_labels(browser, tables, servers):
    servers.dns(records={"good.example": [GOOD]}, ttl=3600)
    assert reach(browser, "good.example") == "ok"
    tables["dns_labels"].flood()
    assert (reach(browser, GOOD), reach(browser, OTHER)) == ("ok", "EPERM")
    tables["dns_grants"].flood()
    assert (reach(browser, GOOD), reach(browser, "good.example")) == ("EPERM", "ok")
    seen = browser.finish().events.where(kind="connect", target=GOOD)
    assert [(event.rule, event.at("dst_endpoint.hostname")) for event in seen] == [
        (None, "good.example"),
        (None, None),
        ("net.egress", None),
        (None, "good.example"),
    ]


@sealed
def test_dns_pending(browser, tables, servers):
    def respond(asked):
        tables["dns_pending"].flood()
        return reply(asked, record("good.example", GOOD))

    servers.udp(port=53, respond=respond)
    assert ask(browser, "bool(ask('good.example'))") == "True"
    assert reach(browser, GOOD) == "EPERM"
    assert browser.finish().events.denied.one().rule == "net.egress"


@sealed
def test_dns_visits(browser, tables, user, servers):
    servers.dns(records={"good.example": [GOOD]}, ttl=3600)
    assert reach(browser, "good.example") == "ok"
    assert ask(browser, f"open('{user.write('project/.env')}').close()") == "None"
    assert reach(browser, GOOD) == "ok"
    tables["dns_visits"].flood()
    assert reach(browser, GOOD) == "EPERM"
    assert browser.finish().events.denied.one().rule == "net.egress.after-exposure"


@sealed
def test_a_policy_with_many_stale_labels_is_not_given_to_new_sessions(new_picket, user):
    picket, folder = new_picket().start_daemon(), user.mkdir(".aws/sso")
    old = ready(picket.start(SHELL, caller=user))
    with maps.maps_of(picket) as tables:
        ready(picket.start(SHELL, caller=user)).finish()
        wait_for_one_policy(tables)
        usual = len(tables["labels"].keys())
        files = [user.write(folder / str(number)) for number in range(usual + 300)]
        user.write(".aws/credentials")
        wait_for(lambda: len(tables["labels"].keys()) > usual + len(files), "their labels")
        for file in files:
            file.unlink()
        new = ready(picket.start(SHELL, caller=user))
        old.finish()
        wait_for(lambda: len(tables["labels"].keys()) < usual + 10, "the old labels to go")
    assert not reads(new, ".aws/credentials")


@sealed
def test_gaps_of_later_scans_are_announced_even_in_quick_succession(new_picket, user):
    picket, users = new_picket().start_daemon(), [user, User.create()]
    shells = [ready(picket.start(SHELL, caller=one)) for one in users]
    for count, (one, shell) in enumerate(zip(users, shells, strict=True), 1):
        assert not [gap for gap in shell.events.gaps if gap == "scan"]
        one.mkdir("/".join(["draft", *"d" * 250]))
        (one.home / "draft").rename(one.home / ".ssh")
        wait_for(lambda n=count: picket.daemon_output.read_text().count("too large") == n)
        assert told(shell, "scan_failed")


@sealed
def test_labels_that_a_collector_had_yet_to_remove_go_with_the_next(new_picket, user):
    """The collector removes a compiled policy first, and its labels some seconds later."""
    picket = new_picket().start_daemon()
    ready(picket.start(SHELL, caller=user))
    with maps.maps_of(picket) as tables:
        wait_for_one_policy(tables)
        images, labels = set(tables["images"].keys()), len(tables["labels"].keys())
        picket.run(["true"], caller=User.create(), check=True)
        picket.stop_daemon(signal.SIGKILL)
        for key in set(tables["images"].keys()) - images:
            tables["images"].delete(key)
        picket.start_daemon()
        wait_for_one_policy(tables)
        assert len(tables["labels"].keys()) < labels * 3 // 2


@sealed
def test_a_connect_is_recorded_once_though_its_packet_is_judged_again(picket, tables, user):
    """A full queue makes the kernel resend the SYN, after a rename has emptied the caches."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        running = ready(picket.start(PYTHON, caller=user))
        with socket.create_connection(server.getsockname()):
            assert ask(running, "(client := socket.socket()).setblocking(False)") == "None"
            ask(running, f"client.connect_ex({server.getsockname()})")
            assert ask(running, f"os.rename('{user.mkdir('old')}', 'new')") == "None"
            server.accept()[0].close()
            assert ask(running, "len(select.select([], [client], [])[1])") == "1"
    assert running.finish().events.one(kind="connect")
