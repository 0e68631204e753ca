"""`picket run` is as transparent as env(1)."""

import os
import signal
import subprocess

import pytest
from harness import Events, wait_for
from sessions import PLAIN, READER, ask, assert_numbered, coded, process_state, ready, session_of

sealed = pytest.mark.sealed_only

# Prints each signal's number. They are blocked, so none is merged by a slow handler.
LISTENER = """
import signal
every = signal.valid_signals() - {signal.SIGTSTP}
signal.pthread_sigmask(signal.SIG_BLOCK, every)
print("ready", flush=True)
while True:
    print(signal.sigwaitinfo(every).si_signo, flush=True)
"""
FENCE = signal.SIGRTMAX


def test_status_and_streams_pass_through(run):
    result = run("cat; echo problem >&2; exit 42", input="a\nb")
    assert (result.status, result.stdout) == (42, "a\nb")
    assert result.stderr.startswith("problem\npicket: session s-")
    assert_numbered(result.events, result.events[0].session)
    assert result.events[0].at("unmapped.command")[:2] == ["sh", "-c"]
    assert result.events[-1].at("unmapped.reason") == "exited"


@sealed
@pytest.mark.parametrize("name", ["TERM", "INT", "KILL", "SEGV", "PIPE"])
def test_death_by_signal_is_repeated(run, name):
    assert run(f"kill -{name} $$").status == -signal.Signals[f"SIG{name}"]


@sealed
def test_a_command_that_cannot_run(run, user):
    closed = user.home.parent / f"closed-{user.name}"
    closed.mkdir(mode=0o700)
    missing = run(["no-such-command"], env={"PATH": f"{closed}:/usr/bin"})
    assert missing.status == 127
    assert missing.stderr == "picket: cannot run 'no-such-command': No such file or directory\n"
    assert run([user.write("plain")]).status == 126
    assert run([user.home]).status == 126
    assert run([user.write("script", "exit 7\n", 0o700)]).status == 7


@sealed
@pytest.mark.parametrize(
    "options, cause",
    [
        ({"policy": "version: 1\nrulez: []\n"}, ":2:1:"),
        ({"profile": "nonesuch"}, "nonesuch"),
        ({"engine": "lsm"}, "runs the compat engine, not lsm"),
        ({"log": "/nowhere/log"}, "/nowhere/log"),
        ({"mode": "lenient"}, "enforce|audit"),
        ({"options": ["--user", "nonesuch"]}, "no user 'nonesuch'"),
    ],
)
def test_its_own_failure_is_125_and_nothing_runs(run, options, cause):
    result = run("echo ran", **options)
    assert (result.status, result.stdout) == (125, "")
    assert cause in result.stderr


@sealed
def test_the_process_state_is_the_callers(daemon, user):
    def unusual():
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGTERM})
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGPIPE):
            signal.signal(number, signal.SIG_IGN)
        os.umask(0o027)
        os.dup2(1, 7)
        os.close(0)

    options = {"preexec_fn": unusual, "close_fds": False}
    for command in (
        ["grep", "-E", "^(Sig(Blk|Ign)|Umask|NoNewPrivs|Groups)", "/proc/self/status"],
        ["ls", "/proc/self/fd"],
        ["cat", "/proc/self/limits"],
        ["env", "-u", "PICKET_STATE"],
    ):
        bare = user.run(command, check=True, **options)
        assert daemon.run(command, caller=user, popen=options, check=True).stdout == bare.stdout


@sealed
def test_a_pipe_that_the_command_closes_is_closed(start):
    running = start("exec >&-; read -r line")
    assert running.process.stdout.read() == ""
    running.send()
    assert running.process.wait() == 0


def signals_up_to_fence(running):
    running.process.send_signal(FENCE)
    return list(map(int, iter(running.readline, str(int(FENCE)))))


@sealed
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(start, send):
    running = ready(start(["python3", "-c", LISTENER], popen={"start_new_session": True}))
    for name in ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH", "PIPE"] * 3:
        number = signal.Signals[f"SIG{name}"]
        send(running.process.pid, number)
        assert running.readline() == str(int(number))
        assert signals_up_to_fence(running) == []
    for _ in range(50):
        send(running.process.pid, signal.SIGRTMIN)
    assert signals_up_to_fence(running) == [signal.SIGRTMIN] * 50


@sealed
def test_a_signal_to_the_group_hides_no_later_one(start):
    running = ready(start(["python3", "-c", LISTENER], popen={"start_new_session": True}))
    for _ in range(20):
        os.killpg(running.process.pid, signal.SIGUSR1)
    assert set(signals_up_to_fence(running)) == {signal.SIGUSR1}
    running.process.send_signal(signal.SIGUSR1)
    assert signals_up_to_fence(running) == [signal.SIGUSR1]


@sealed
def test_a_command_in_a_group_of_its_own_is_still_signalled(start):
    script = "import os; os.setpgrp()" + LISTENER
    running = ready(start(["python3", "-c", script], popen={"start_new_session": True}))
    os.killpg(running.process.pid, signal.SIGTERM)
    assert signals_up_to_fence(running) == [signal.SIGTERM]


@pytest.mark.parametrize(
    "target",
    [pytest.param("launcher", marks=sealed), "group", pytest.param("command", marks=sealed)],
)
@pytest.mark.one_guest
def test_stops_are_mirrored(start, target):
    running = start("echo $$; read -r line; exit 3", popen={"process_group": 0})
    command, launcher = int(running.readline()), running.process.pid
    pid = {"launcher": launcher, "group": -launcher, "command": command}[target]
    os.kill(pid, signal.SIGTSTP)
    assert os.waitid(os.P_PID, launcher, os.WSTOPPED).si_status == signal.SIGTSTP
    assert process_state(command) == "T"
    os.kill(pid, signal.SIGCONT)
    result = running.finish("\n")
    assert result.status == 3
    assert not result.events.where(kind="finding")


class Terminal:
    """An interactive shell in a tmux server of the test's own."""

    def __init__(self, user):
        self.user = user
        self.tmux("new-session", "-d", "-x", "400", "-y", "100", "PS1='$ ' bash --norc")
        self.expect("$")

    def tmux(self, *arguments):
        command = ["tmux", "-S", self.user.home / "terminal", "-f", "/dev/null", *arguments]
        return self.user.run(command, check=True).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J")

    def expect(self, text, count=1):
        wait_for(lambda: self.screen().count(text) >= count, f"{text!r} on the screen")

    def type(self, line):
        self.tmux("send-keys", "-l", line + "\n")


@sealed
def test_job_control_in_tmux(daemon, user):
    script = user.write("job", 'tty; while read -r line; do echo "got $line"; done')
    terminal = Terminal(user)
    terminal.type(" ".join(daemon.command(["sh", script])))
    terminal.expect("/dev/pts/")
    terminal.tmux("send-keys", "C-z")
    terminal.expect("Stopped")
    terminal.type("set -b; bg")
    terminal.expect("Stopped", 2)  # it reads from the terminal in the background
    terminal.type("fg")
    terminal.type("one")
    terminal.expect("got one")
    terminal.tmux("send-keys", "C-c")
    terminal.expect("picket: session")
    terminal.type("echo status $?")
    terminal.expect("status 130")


@sealed
def test_an_interactive_shell_can_suspend_itself(daemon, user):
    terminal = Terminal(user)
    terminal.type(" ".join(daemon.command(["env", "PS1=inner%", "bash", "--norc"])))
    terminal.expect("inner%")
    terminal.type("suspend")
    terminal.expect("Stopped")
    terminal.type("fg")
    terminal.expect("inner%", 4)
    terminal.type("exit 9")
    terminal.expect("picket: session")
    terminal.type("echo status $?")
    terminal.expect("status 9")


@sealed
def test_notices_wait_while_a_full_screen_program_runs(daemon, user):
    early, late = user.write(".aws/credentials"), user.write(".kube/config")
    script = user.write(
        "screen",
        f"exec 2>/dev/null; cat {early}; read -r line; stty -icanon; cat {late}; echo drawn\n"
        "read -r line; stty icanon",
    )
    log = user.home / "log"
    terminal = Terminal(user)
    terminal.type(" ".join(daemon.command(["sh", script], log=log)))
    terminal.expect(str(early))
    terminal.type("")
    terminal.expect("drawn")
    wait_for(lambda: Events.read(log).denied.where(target=late), "the second denial")
    assert str(late) not in terminal.screen()
    terminal.type("")
    terminal.expect("picket: session")
    assert str(late) in terminal.screen().partition("picket: session")[0]


@sealed
def test_a_flood_of_denials_gives_few_lines(start, user):
    secrets = [user.write(f".ssh/id_{number}") for number in range(600)]
    result = start(READER).finish("".join(f"{path}\n" for path in secrets * 2))
    assert result.stdout.count("denied") == 1200
    assert 1 < len(result.stderr.splitlines()) < 400
    assert "1200 denied" in result.stderr


def test_members_that_outlive_the_command_stay_confined(daemon, start, user):
    secret = user.write(".aws/credentials")
    assert user.run(READER, f"{secret}\n").stdout == "ready\nread\n"
    running = ready(start(["setsid", "--fork", "sh", "-c", READER]))
    assert running.process.wait() == 0
    assert running.events.where(kind="exit") and not coded(running.events, "stop")
    assert ask(running, secret) == "denied"
    running.wait_for_event(kind="file", outcome="denied", target=secret)
    assert f"picket kill {session_of(running)}" in running.finish().stderr
    wait_for(lambda: coded(running.events, "stop"), "the stop event")


@sealed
def test_the_log_can_be_standard_output(run, user):
    for name in ("/dev/stdout", "-", "/dev/fd/1"):
        assert Events.parse(run(["true"], log=name).stdout).one(kind="exec")
    with open(user.write("both"), "w") as both:
        run("echo hello >>/dev/stdout", log="-", popen={"stdout": both}, check=True)


@sealed
def test_a_log_that_fails_is_reported(run):
    result = run("exit 5", log="/dev/full")
    assert result.status == 5
    assert "the log is incomplete" in result.stderr and "No space left" in result.stderr


@sealed
def test_a_stalled_log_does_not_hang_the_run(daemon, start):
    running = start("for n in $(seq 100); do /bin/true; done; exit 6", log="-")
    assert running.process.wait(60) == 6
    complaint = running.process.stderr.read()
    assert "the log is incomplete" in complaint
    session = complaint.partition("--session ")[2][:14]
    assert len(daemon.events("--session", session).where(kind="exec", program="true")) == 100


@sealed
def test_secrets_in_the_command_reach_no_file(daemon, start):
    running = start(["sh", "-c", READER, "--password=hunter2hunter2"], env={"MY_TOKEN": "t0psy"})
    session = session_of(ready(running))
    stored = (daemon.state / "sessions" / session).read_bytes() + running.log.read_bytes()
    stored += daemon.cli("sessions", "--json").stdout.encode()
    assert b"--password=" in stored and b"hunter2" not in stored and b"t0psy" not in stored
    assert running.events[0].at("unmapped.secret_variables") == ["MY_TOKEN"]


@sealed
def test_the_profile_follows_the_commands_name(run, user):
    token = user.write(".claude/.credentials.json")
    agent = user.write("bin/claude", f"#!/bin/sh\ntrue <{token} && cat {token}\n", 0o700)
    for options in ({}, {"policy": PLAIN}):
        result = run([agent], **options, popen={"stdin": subprocess.DEVNULL})
        assert [event.program for event in result.events.denied] == ["cat"]
