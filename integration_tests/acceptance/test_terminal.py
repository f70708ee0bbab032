"""For a person: plain lines in place of messages, help, and `catalog`."""

import json
import os
import pty
import re
import subprocess

import pytest

from common import LOG, source_error
from harness import clean_environment, command, overwrite, rows, state, status, stream

TEXT = ["--output", "text"]
BASE = stream()["stream"]
DISCOVERED = [
    {**BASE, "source_defined_cursor": True, "source_defined_primary_key": [["id"]]},
    {**BASE, "name": "events", "default_cursor_field": ["at"], "source_defined_primary_key": None},
    {**BASE, "name": "pets", "source_defined_cursor": False, "default_cursor_field": []},
    {**BASE, "name": "plans", "supported_sync_modes": ["full_refresh"], "default_cursor_field": ["at"]},
]
CATALOG = {"type": "CATALOG", "catalog": {"streams": DISCOVERED}}


def lines(*messages):
    return "".join(message + "\n" for message in messages)


def in_terminal(*arguments, text=""):
    """The exit code, and what a terminal on stdout and stderr shows, without colors."""
    screen, terminal = pty.openpty()
    env = {**clean_environment(), "TERM": "xterm"}
    call = [os.environ["CONNECTOR"], *map(str, arguments)]
    with subprocess.Popen(call, stdin=subprocess.PIPE, stdout=terminal, stderr=terminal, env=env) as process:
        os.close(terminal)
        process.communicate(text.encode())
    shown = b""
    with open(screen, "rb", buffering=0) as file, pytest.raises(OSError):
        while True:
            shown += file.read(65536)
    return process.returncode, re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", shown.decode()).strip().splitlines()


def test_a_sync_in_a_terminal_ends_with_where_its_files_are(lake):
    text = lines(*rows([1, 2]), *rows([3], "pets"), state(1), status(), status(name="pets"))
    code, shown = in_terminal("write", *lake.files([overwrite(2), stream("pets")]), text=text)
    assert code == 0 and not any('"type"' in line for line in shown) and "--save-state" in shown[-2]
    assert re.fullmatch(
        rf"Done in .* s\. Stored 3 rows in 2 files \(\d+ B\) under s3://{lake.bucket}/d/public/", shown[-1]
    )


def test_a_terminal_gets_messages_if_it_asks(lake):
    code, shown = in_terminal("check", "--config", lake.config(s3_bucket_name="absent"), "--output", "airbyte")
    assert code == 0 and json.loads(shown[-1])["connectionStatus"]["status"] == "FAILED"


def test_a_check_in_text_answers_with_its_exit_code(lake):
    passed = command("check", "--config", lake.config(), *TEXT)
    assert passed.returncode == 0 and passed.stdout.endswith("The check succeeded.\n")
    failed = command(*TEXT, "--check", "--config", lake.config(s3_bucket_name="no-such-bucket"))
    assert failed.returncode == 1 and re.search("^error: .*no-such-bucket", failed.stderr, flags=re.MULTILINE)


def test_a_failed_sync_says_why_and_the_sources_text_cannot_steer_the_terminal(lake):
    done = command("write", *lake.files(), *TEXT, text=lines(*rows([1]), source_error("boom\x1b[2J\nDone")))
    assert done.returncode == 1 and "Done in" not in done.stdout and "\x1b" not in done.stderr
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ") and "boom" in line


def test_a_reader_that_leaves_does_not_stop_a_sync_in_text(lake):
    call = [os.environ["CONNECTOR"], "write", *lake.files(), *TEXT]
    with subprocess.Popen(call, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=clean_environment()) as process:
        process.stdout.close()
        process.stdin.write(lines(*rows([1]), state(1)).encode())
    assert process.returncode == 0 and lake.ids() == [1]


def test_spec_in_text_lists_the_settings():
    listed = command("spec", *TEXT).stdout
    assert "s3_bucket_name (required)\n" in listed and "stream_overrides[].column_types\n" in listed
    assert '"type"' not in listed and "<code>" not in listed
    formats = dict(part.split("\n", 1) for part in listed.split("\n    format.format_type = ")[1:])
    assert [name for name, settings in formats.items() if "        format.delimiter" in settings] == ['"CSV"']


@pytest.mark.parametrize("verb", ["spec", "check", "write", "catalog", "ddl"])
def test_each_command_has_help_with_an_example(verb):
    done = command(verb, "--help")
    assert done.returncode == 0 and f"destination-s3 {verb} " in done.stdout.split("Example:")[1]
    assert ("--dry-run" in done.stdout) == (verb == "write") and verb in command("--help").stdout


def test_a_catalog_is_incremental_where_the_source_has_a_cursor(lake):
    done = command("catalog", "--output", "airbyte", text=lines("Starting", LOG, json.dumps(CATALOG), LOG))
    entries = json.loads(done.stdout)["streams"]
    assert done.stderr == "" and [entry.pop("stream") for entry in entries] == DISCOVERED
    appended = {"sync_mode": "incremental", "destination_sync_mode": "append"}
    overwritten = {"sync_mode": "full_refresh", "destination_sync_mode": "overwrite"}
    assert entries == [appended | {"primary_key": [["id"]]}, appended | {"cursor_field": ["at"]}, *[overwritten] * 2]
    assert not lake.write(rows([1]), json.loads(done.stdout)["streams"]).ok().warnings


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--streams", "p*"], ["users", "events", "pets", "plans"]),
        (["--streams", "public.p?a*"], ["plans"]),
        (["--streams", "pets, users"], ["users", "pets"]),
        (["--streams", "pets", "--streams", "ev*"], ["events", "pets"]),
    ],
)
def test_streams_are_chosen_by_name(flags, names):
    done = command("catalog", *flags, text=json.dumps(CATALOG))
    assert [entry["stream"]["name"] for entry in json.loads(done.stdout)["streams"]] == names


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(CATALOG, indent=2),
        json.dumps(CATALOG["catalog"]),
        lines(LOG, json.dumps(CATALOG)).replace("\n", "\r\n").encode("utf-16"),
        json.dumps(CATALOG).encode("utf-8-sig"),
    ],
    ids=["indented", "bare", "powershell", "bom"],
)
def test_discover_output_as_it_is_saved(saved):
    assert command("catalog", text=saved).stdout == command("catalog", text=json.dumps(CATALOG)).stdout != ""


@pytest.mark.parametrize(
    ("flags", "text", "words"),
    [
        ([], "", "no CATALOG"),
        ([], lines(*rows([1])), "no CATALOG"),
        ([], lines(LOG, json.dumps(CATALOG)[:-9]), "CATALOG at line 2 is not valid JSON"),
        ([], lines(LOG, source_error("bad password")), "bad password"),
        ([], json.dumps({"streams": [stream()]}), "configured catalog already"),
        ([], json.dumps({"type": "CATALOG", "catalog": {"streams": []}}), "no stream"),
        (["--streams", "users,userz"], json.dumps(CATALOG), "userz matches no stream. The source has public.users"),
        (["--nope"], "", "--nope"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failure_leaves_stdout_empty(flags, text, words):
    done = command("catalog", *flags, text=text)
    assert (done.returncode, done.stdout) == (1, "") and words in done.stderr
