"""The network of mode `auto`. 127.0.0.2 stands for a host far away, since only the proxy leads there unnamed."""

import base64
import hashlib
import io
import json
import os
import shutil
import socket
import ssl
import subprocess
import tarfile

import psutil
import pytest

from agentls.process.sandbox import bubblewrap, loopback
from agentls.testing.model import Call
from tests.helpers.checks import require
from tests.helpers.processes import ended
from tests.helpers.sandbox import job_id, need_sandbox, start_server
from tests.helpers.sockets import free_port, package_index, web_server
from tests.helpers.turns import call_tool, propose, run_command, script

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.fixture
async def chat(agentls):
    need_sandbox()
    agentls.seed({"index.html": "inside\n"})
    return await agentls.chat(mode="auto")


@pytest.fixture
def far(agentls):
    """The command does not name it: the address is in the file `url`."""
    agentls.allow_host("127.0.0.2")
    with web_server(address="127.0.0.2") as server:
        agentls.seed({"url": server.url})
        yield server


CURL = 'curl -sS "$(cat url)"'


def allow(agentls, *rules):
    agentls.configure(f"[permissions]\nallow = {json.dumps(rules)}")


def gateways():
    return [each for each in psutil.Process().children(recursive=True) if "gateway.py" in " ".join(_words(each))]


def _words(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


async def test_a_sessions_commands_and_children_share_a_loopback_that_nobody_else_has(agentls, chat):
    port = free_port()
    await start_server(agentls, chat, port)
    call = f"curl -sS http://localhost:{port}"
    assert (await run_command(agentls, chat, call)).output == "inside\n"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))

    refused = await run_command(agentls, await agentls.chat(mode="auto"), call)
    assert refused.details.exit_code == 7 and "unsandboxed" not in refused.output

    parent = [Call("delegate", {"tasks": ["Call it"]}), "Done."]
    script(agentls, {"Call it": [Call("shell", {"command": f"{call} > got"}), "Called."], "Go": parent})
    agentls.model.reply(parent[0])
    await chat.send("Go")
    assert (agentls.workspace / "got").read_text() == "inside\n"


async def test_the_first_use_of_a_host_asks_and_once_lasts_for_that_command(agentls, chat, far):
    turn = await propose(agentls, chat, "shell", command=f"{CURL} & {CURL}; wait; {CURL}")
    assert turn.ask.heading.startswith(f"Allow connections to {far.host}?") and turn.ask.rules == [
        f"network:{far.host}"
    ]
    assert not far.seen
    assert (await chat.answer("once")).calls[0].output == "outside\n" * 3

    assert (await propose(agentls, chat, "shell", command=CURL)).ask
    await chat.answer("always")
    assert (await run_command(agentls, await agentls.chat(mode="auto"), CURL)).output == "outside\n"


async def test_a_refusal_with_feedback_reaches_the_model_and_one_without_ends_the_run(agentls, chat, far):
    await propose(agentls, chat, "shell", command=f"{CURL}; {CURL}")
    turn = await chat.answer("reject", "Use the vendored copy.")
    assert turn.outcome == "completed"
    assert turn.calls[0].notes == [f"The user refused to let it reach {far.host}. They said: Use the vendored copy."]

    await propose(agentls, chat, "shell", command=f"{CURL}; sleep 300")
    turn = await chat.answer("reject")
    assert (turn.outcome, turn.calls[0].failure) == ("interrupted", "rejected")
    assert "may have had effects" in turn.calls[0].error.message and not far.seen


async def test_a_deny_rule_wins_and_each_host_of_a_redirect_is_judged(agentls, chat, far):
    with web_server(address="127.0.0.3") as other:
        far.pages["/"] = other.url
        agentls.configure('[permissions]\nallow = ["network:127.0.0.2"]\ndeny = ["network:127.0.0.3"]')
        done = await run_command(agentls, chat, f"{CURL} -L")
        assert 'The rule "network:127.0.0.3" forbids this.' in done.notes[0]
        assert len(far.seen) == 1 and not other.seen


async def test_a_name_that_leads_to_this_machine_needs_its_address_too(agentls, chat, far):
    agentls.allow_host("127.2")
    allow(agentls, "network:127.2")  # a name as far as the rules go, which the system resolves without asking anyone
    request = f"CONNECT 127.2:{far.port} HTTP/1.1\\r\\n\\r\\n"
    command = f"exec 3<> /dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{request}' >&3; head -n 1 <&3"
    assert (await propose(agentls, chat, "shell", command=command)).ask.rules == [f"network:{far.host}"]
    assert "403" in (await chat.answer("reject", "No.")).calls[0].output


@pytest.mark.parametrize(
    "line",
    ["GET / HTTP/1.1", "CONNECT 127.0.0.2 HTTP/1.1", "CONNECT *:1 HTTP/1.1", "GET http://127.0.0.2:99999 HTTP/1.1"],
)
async def test_what_is_no_request_for_a_proxy_is_refused_with_no_ask(agentls, chat, line):
    command = f"exec 3<> /dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{line}\\r\\n\\r\\n' >&3; cat <&3"
    assert (await run_command(agentls, chat, command)).output.startswith("HTTP/1.1 400 Bad Request")


async def test_tls_and_large_bodies_pass_through_untouched(agentls, chat, far, tmp_path):
    key, certificate = tmp_path / "key", agentls.workspace / "certificate"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.2", "-keyout", key, "-out", certificate]
    curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", *curve, *names], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with web_server(address="127.0.0.2", tls=tls) as secure:
        agentls.seed({"url": f"{secure.url} {far.url}"})
        await propose(agentls, chat, "shell", command=(
            "head -c 5000000 /dev/urandom > /tmp/sent; for url in $(cat url); do "
            "curl -sS --cacert certificate --data-binary @/tmp/sent $url | cmp - /tmp/sent && echo same; done"
        ))  # fmt: skip
        await chat.answer("once")
        assert (await chat.answer("once")).calls[0].output == "same\nsame\n"


async def test_the_users_own_proxy_is_used_and_its_password_stays_outside(agentls, chat):
    allow(agentls, "network:packages.invalid")
    with web_server({"http://packages.invalid/a": b"proxied\n"}) as proxy:
        address = f"http://me:secret@{proxy.host}"
        client = await agentls.connect(env={"http_proxy": address, "HTTPS_PROXY": address, "no_proxy": ""})
        chat = await agentls.chat(client=client, mode="auto")
        command = "curl -s http://packages.invalid/a https://packages.invalid/b; env | grep -c me:secre[t]"
        done = await run_command(agentls, chat, command)
        assert done.output.startswith("proxied\n0\n")
        assert done.notes == ["The user's proxy answered 404 Not Found for packages.invalid:443."]
        proxy.pages |= {"packages.invalid:80": b"", "/a": b"tunnelled\n"}
        assert (await run_command(agentls, chat, "curl -sp http://packages.invalid/a")).output == "tunnelled\n"
        assert proxy.seen.pop()[0] == "GET /a HTTP/1.1"
        lines = [line.split()[1] for line, _ in proxy.seen]
        assert lines == ["http://packages.invalid/a", "packages.invalid:443", "packages.invalid:80"]
        assert {headers["Proxy-Authorization"] for _, headers in proxy.seen} == {"Basic bWU6c2VjcmV0"}


async def test_the_wait_for_the_user_is_no_part_of_the_timeout(agentls, chat, far):
    await propose(agentls, chat, "shell", command=CURL, timeout=2)
    clock = await run_command(agentls, await agentls.chat(mode="auto"), "sleep 300", timeout=2)
    assert "timed out" in clock.error.message
    assert (await chat.answer("once")).calls[0].output == "outside\n"


async def test_an_ask_outlasts_a_command_that_gives_up_and_its_yes_goes_to_the_next(agentls, chat, far):
    os.mkfifo(agentls.workspace / "give-up")
    await propose(agentls, chat, "shell", command=f"{CURL} & read < give-up; kill $!")
    wardens = [each for each in psutil.Process().children(recursive=True) if "give-up" in " ".join(_words(each))]
    wardens += [each.parent() for each in wardens]
    (agentls.workspace / "give-up").write_text("\n")
    await ended(wardens)
    await run_command(agentls, await agentls.chat(mode="auto"), ":")  # by now the daemon has heard of that
    assert "only after the command had ended" in (await chat.answer("once")).calls[0].output
    assert (await run_command(agentls, chat, CURL)).output == "outside\n"


async def test_an_interrupt_withdraws_the_ask(agentls, chat, far):
    await propose(agentls, chat, "shell", command=CURL)
    await chat.call("session.interrupt")
    assert (await chat.wait()).outcome == "interrupted"
    assert (await chat.call("ask.list"))["items"] == [] and not far.seen


async def test_a_job_asks_after_its_turn_is_over_and_its_ask_ends_with_it(agentls, chat, far):
    os.mkfifo(agentls.workspace / "go-on")
    for answered in (True, False):
        job = job_id(await run_command(agentls, chat, f"read < go-on; {CURL}; sleep 300", background=True))
        (agentls.workspace / "go-on").write_text("\n")
        opened = await chat.events.until("ask.opened")
        assert (await chat.call("session.get"))["status"] == "waiting"
        if answered:
            await agentls.client.call("ask.answer", askId=opened.data["id"], answer="once")
            assert "outside" in (await call_tool(agentls, chat, "job", id=job, until="outside")).output
        await chat.call("job.stop", job_id=job)
        assert (await chat.call("session.get"))["status"] == "idle"
    assert len(far.seen) == 1


async def test_a_port_of_the_users_machine_answers_inside_once_it_is_named_or_freed(agentls, chat):
    with web_server() as database:
        raw = f"exec 3<> /dev/tcp/127.0.0.1/{database.port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && tail -n 1 <&3"
        assert "name it in the command as localhost:PORT" in (await run_command(agentls, chat, raw)).output

        turn = await propose(agentls, chat, "shell", command=f"{raw} # localhost:{database.port}")
        assert turn.ask.rules == [f"network:localhost:{database.port}"]
        assert (await chat.answer("always")).calls[0].output == "outside\n"
        assert (await run_command(agentls, chat, raw)).output == "outside\n"


async def test_so_does_an_index_that_the_requirements_name(agentls, chat):
    with web_server() as index:
        agentls.seed({"requirements.txt": f"--index-url {index.url}\n"})
        await propose(agentls, chat, "shell", command="curl -sS $(cut -d' ' -f2 requirements.txt)")
        assert (await chat.answer("once")).calls[0].output == "outside\n"


async def test_the_sessions_own_server_comes_before_the_users_on_the_same_port(agentls, chat):
    with web_server() as users:
        await start_server(agentls, chat, users.port)
        call = f"curl -sS http://localhost:{users.port}"
        assert (await run_command(agentls, chat, f"{call}; {call} --noproxy ''")).output == "inside\n" * 2


async def test_pip_installs_from_the_index_in_its_settings_into_a_cache_that_lasts(agentls, chat, tmp_path):
    python = shutil.which("python3", path="/usr/bin:/usr/local/bin")
    require("pip", python and not subprocess.run([python, "-c", "import pip"], check=False).returncode)
    with web_server(package_index("greeting", "print('hello')")) as index:
        agentls.seed({"pip.conf": f"[global]\nindex-url = {index.url}/simple\ntrusted-host = 127.0.0.1\n"})
        env = {"PIP_CONFIG_FILE": "pip.conf", "PIP_CACHE_DIR": str(tmp_path / "users"), "PIP_INDEX_URL": ""}
        client = await agentls.connect(env=env)
        install = f"{python} -m pip install -q --disable-pip-version-check --target /tmp/lib greeting 2> /tmp/log"
        command = f"{install} && {python} /tmp/lib/greeting.py || cat /tmp/log"
        first = await agentls.chat(client=client, mode="auto")
        await propose(agentls, first, "shell", command=command)
        assert (await first.answer("always")).calls[0].output == "hello\n"
        assert (await run_command(agentls, await agentls.chat(client=client, mode="auto"), command)).output == "hello\n"
        assert sum(".whl" in line for line, _ in index.seen) == 1
    assert not (tmp_path / "users").exists()


async def test_npm_ci_installs_from_the_registry_in_its_lock_file_and_later_from_its_cache(agentls, chat):
    require("npm", shutil.which("npm"))
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"package.json": b'{"name": "hi", "version": "1.0.0"}', "index.js": b"hello\n"}.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(text)
            archive.addfile(member, io.BytesIO(text))
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()}"
    project = {"name": "app", "dependencies": {"hi": "1.0.0"}}
    command = "npm ci --silent --no-audit --no-update-notifier --fetch-retries 0 && cat node_modules/hi/index.js"
    with web_server({"/hi.tgz": packed.getvalue()}) as registry:
        locked = {"version": "1.0.0", "resolved": f"{registry.url}/hi.tgz", "integrity": integrity}
        lock = {"lockfileVersion": 3, "packages": {"": project, "node_modules/hi": locked}}
        files = {"package.json": json.dumps(project), "package-lock.json": json.dumps(lock)}
        agentls.seed(files | {".npmrc": f"registry={registry.url}"})
        assert (await propose(agentls, chat, "shell", command=command)).ask.rules == [f"network:{registry.host}"]
        assert (await chat.answer("once")).calls[0].output == "hello\n"
    assert (await run_command(agentls, await agentls.chat(mode="auto"), command)).output == "hello\n"


async def test_the_network_goes_with_its_session_or_when_idle_and_comes_back_if_killed(agentls, chat, monkeypatch):
    before = set(gateways())
    await run_command(agentls, chat, ":")
    killed = set(gateways()) - before
    max(killed, key=lambda process: len(process.parents())).kill()
    await ended(killed)
    await start_server(agentls, chat, 8000)
    assert (await run_command(agentls, chat, "curl -s localhost:8000")).output == "inside\n"
    assert set(gateways()) - before
    await chat.call("session.delete")
    assert set(gateways()) <= before

    monkeypatch.setattr(loopback, "IDLE_SECONDS", 0)
    chat = await agentls.chat(mode="auto")
    for _ in range(2):
        assert (await run_command(agentls, chat, "echo hi")).output == "hi\n"
        await ended(set(gateways()) - before)


async def test_where_namespaces_cannot_be_shared_a_command_runs_with_no_network(agentls, chat, tmp_path, monkeypatch):
    refusing = 'case "$*" in *--share-net*) echo "bwrap: not nested" >&2; exit 1;; esac'
    (tmp_path / "bwrap").write_text(f'#!/bin/sh\n{refusing}\nexec {shutil.which("bwrap")} "$@"')
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setattr(bubblewrap, "find_program", lambda *_: str(tmp_path / "bwrap"))
    done = await run_command(agentls, chat, "echo kept > /tmp/a; echo $http_proxy")
    assert done.notes == ["This sandbox has no network, not even to the session's jobs: bwrap: not nested"]
    assert (await run_command(agentls, chat, "cat /tmp/a")).output.startswith("kept\n")


async def test_a_cell_shares_the_loopback_and_tmp_and_asks_for_a_host(agentls, chat, far):
    pytest.importorskip("ipykernel")
    await start_server(agentls, chat, 8000)
    code = "from urllib.request import urlopen; open('/tmp/page', 'wb').write(urlopen('http://localhost:8000').read())"
    await call_tool(agentls, chat, "cell", code=code)
    assert (await run_command(agentls, chat, "cat /tmp/page")).output == "inside\n"
    await propose(agentls, chat, "cell", code="urlopen(open('url').read()).read()")
    await chat.call("session.interrupt")
    await chat.wait()
    turn = await propose(agentls, chat, "cell", code="urlopen(open('url').read()).read()")
    assert turn.ask.part_id == turn.calls[0].id
    assert "outside" in (await chat.answer("once")).calls[0].output
