import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import pytest

from metaprior.common.errors import MetapriorError
from metaprior.user_registry import Registry

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX limits")
FROZEN = Path(__file__).parent / "frozen"

# Forking from one process that has done its imports makes many writers cheap.
PRELUDE = """
import logging, os, random, resource, signal, sys, time
from metaprior.common.errors import MetapriorError
from metaprior.user_registry import Registry

path = sys.argv[1]
logging.disable()  # On a busy machine, a writer may say that it waits.

def batch(label, size):
    return {"id": [f"{label}.{i}" for i in range(size)], "y": range(size), "batch": label}

def writer(name, count, size):
    if pid := os.fork():
        return pid
    try:
        for step in range(count):
            label = f"{name}-{step}"
            change = Registry(path).add("x", batch(label, size), label)
            os.write(1, f"{label} {change.revision}\\n".encode())
        os._exit(0)
    except BaseException as error:
        os.write(2, repr(error).encode())
        os._exit(1)

"""


def run(script, path):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script, str(path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def assert_whole(registry, confirmed, size):
    log = registry.log("x")
    assert log["revision"].tolist() == list(range(1, len(log) + 1))
    assert set(confirmed) <= {f"{line.message} {line.revision}" for line in log.itertuples()}
    batches = registry.studies("x")["batch"].value_counts().to_dict()
    assert batches == dict.fromkeys(log["message"], size)


@posix
def test_writers_killed_at_random_points(registry):
    script = """
random.seed(1)
os.waitpid(writer("first", 1, 500), 0)
for round in range(40):
    pid = writer(f"w{round}", 1000, 500)
    time.sleep(random.uniform(0, 0.05))
    # Every other writer is killed just when it has begun to write.
    while round % 2 and not os.path.exists(path + "-journal"):
        pass
    time.sleep(random.uniform(0, 0.002))
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    Registry(path).head("x")
"""
    assert_whole(registry, run(script, registry.path), 500)


@posix
def test_several_writers_at_once(registry):
    confirmed = run(
        "[os.waitpid(p, 0) for p in [writer(w, 10, 20) for w in 'abcdef']]", registry.path
    )
    assert len(confirmed) == 60
    assert_whole(registry, confirmed, 20)


@posix
def test_a_full_disk(registry):
    script = """
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
try:
    for step in range(100):
        print(f"b{step}", Registry(path).add("x", batch(f"b{step}", 500), f"b{step}").revision)
except MetapriorError as error:
    print(error)
"""
    *confirmed, message = run(script, registry.path)
    assert "disk is full" in message and len(confirmed) == len(registry.log("x")) > 1
    assert_whole(registry, confirmed, 500)
    assert registry.add("x", {"id": ["later"], "y": [1]})


@posix
def test_a_read_only_folder():
    script = """
Registry(path).add("x", batch("a", 3))
Registry(path).studies("x")
os.chmod(os.path.dirname(path), 0o555)
if os.getuid() == 0:  # Permissions do not bind root.
    os.setuid(65534)
for place in (path, path + ".new"):
    try:
        Registry(place).add("x", batch("b", 3))
    except MetapriorError as error:
        print(error)
print(len(Registry(path).studies("x")))
"""
    with tempfile.TemporaryDirectory() as folder:
        *messages, rows = run(script, Path(folder) / "registry")
        assert rows == "3" and os.listdir(folder) == ["registry"]
    assert ["folder that you may write to" in message for message in messages] == [True, True]


@posix
@pytest.mark.parametrize("command", [["show", "cod"], ["retract", "cod", "a"]])
def test_a_command_says_that_it_waits_and_ctrl_c_stops_it(stocked, command):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from metaprior.cli import main; main()"
    )
    with closing(sqlite3.connect(stocked.path)) as db:
        db.execute("BEGIN EXCLUSIVE")
        arguments = [sys.executable, "-c", script, "registry", *command]
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as waiting:
            try:
                assert "Waiting for the registry" in waiting.stderr.readline()
                waiting.send_signal(signal.SIGINT)
                assert waiting.wait(timeout=20) == 130
                assert "Traceback" not in waiting.stderr.read()
            finally:
                waiting.kill()
    assert stocked.head("cod").number == 1


@pytest.mark.parametrize("lock", ["BEGIN", "BEGIN IMMEDIATE", "BEGIN EXCLUSIVE"])
def test_a_change_goes_in_when_the_lock_is_lifted(stocked, lock):
    db = sqlite3.connect(stocked.path, check_same_thread=False)
    db.execute(lock)
    db.execute("SELECT * FROM rows").fetchall()
    threading.Timer(0.4, db.close).start()
    stocked.retract("cod", "a")
    assert stocked.head("cod").size == 2


def test_a_refused_first_change_leaves_a_registry_that_opens(registry):
    with pytest.raises(MetapriorError, match="no studies"):
        registry.add("x", [])
    assert "x" not in registry
    assert registry.add("x", {"y": [1]}).revision == 1


def test_the_journal_of_a_lost_registry_is_not_played_into_a_new_one(registry):
    Path(f"{registry.path}-journal").write_bytes(b"pages")
    with pytest.raises(MetapriorError, match="is gone"):
        registry.add("x", {"y": [1]})


@posix
def test_a_path_reaches_sqlite_as_it_is_written(tmp_path):
    """Two slashes start a network path, and the other signs would mean something in a URI."""
    registry = Registry(f"/{tmp_path}/a b%20#c?mode=ro")
    registry.add("x", {"y": [1]})
    assert registry.head("x").size == 1
    assert os.listdir(tmp_path) == ["a b%20#c?mode=ro"]


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


DAMAGE = {
    "not a database": (lambda p: p.write_text("id,lm\n" * 100), "not a registry"),
    "cut short": (lambda p: p.write_bytes(p.read_bytes()[:5000]), "damaged"),
    "page lost": (
        lambda p: p.write_bytes(p.read_bytes().replace(p.read_bytes()[8192:12288], bytes(4096))),
        "damaged",
    ),
    "digit flipped": (
        lambda p: p.write_bytes(p.read_bytes().replace(b"52.25", b"12.25")),
        "checksum",
    ),
    "emptied": (lambda p: p.write_bytes(b""), "is an empty file"),
    "newer": (lambda p: execute(p, "PRAGMA user_version = 2"), "newer metaprior"),
    "foreign": (lambda p: execute(p, "PRAGMA application_id = 0"), "another program's"),
}


@pytest.mark.parametrize(("harm", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_registry_is_reported_and_left_untouched(stocked, harm, message):
    harm(stocked.path)
    before = stocked.path.read_bytes()
    with pytest.raises(MetapriorError, match=message):
        Registry().studies("cod")
    with pytest.raises(MetapriorError, match=message):
        Registry().add("cod", {"id": ["new"], "lm": [50], "se": [1]})
    assert stocked.path.read_bytes() == before


def test_files_from_the_first_release_open(registry):
    """The files under frozen/ are never written again."""
    registry.path.write_bytes((FROZEN / "registry-1.sqlite").read_bytes())
    assert registry.log("cod")["action"].tolist() == ["add", "update", "retract", "add"]
    assert registry.studies("cod", revision=1)["lm"].tolist() == [40.5, 44, 52.25]
    now = registry.contents("cod")
    assert now.rows == [
        ("b", 45.5, None, None),
        ("c", 52.25, 2, None),
        ("Ångön", 47, 1.5, "=Baltic"),
    ]
    assert (now.metadata.units, now.metadata.formula) == ("cm", "est(lm, se) ~ 1")
    assert registry.add("copy", FROZEN / "package-1")
    assert registry.contents("copy").rows == now.rows
    assert registry.update("cod", {"id": ["a"]}).revision == 5
