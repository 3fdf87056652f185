"""Which server a command chooses, who gets its password, and whose files may have a say."""

import base64
import grp
import os
import pwd
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from commands import run
from in_process import invoke
from samples import write_runs

from simshard import SimshardError
from simshard.server.address import Address, announce, find_server, private_folder

SETTINGS_FILES = {
    "prefect.toml": '[api]\nurl = "{url}"\nauth_string = "lab:secret"\n',
    "pyproject.toml": '[tool.prefect]\napi.url = "{url}"\napi.auth_string = "lab:secret"\n',
    ".env": "PREFECT_API_URL={url}\nexport PREFECT_API_AUTH_STRING='lab:secret'\n",
    "prefect/profiles.toml": (
        'active = "lab"\n[profiles.lab]\nPREFECT_API_URL = "{url}"\n'
        'PREFECT_API_AUTH_STRING = "lab:secret"\n'
    ),
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PREFECT_API_URL")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    return private_folder(create=True).parent


@pytest.fixture
def listener():
    """A server that notes the path and the credentials of each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.path, self.headers["Authorization"]))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/api"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def give_away(monkeypatch):
    """Make a file another user's. Without root, become another user instead."""

    def give(path):
        if os.geteuid() == 0:
            os.chown(path, 65534, 65534)
        else:
            monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)

    return give


@pytest.fixture
def served(listener, runs):
    """The address that a running `simshard serve` has announced."""
    (file := private_folder() / "password").write_text("simshard:ours\n")
    address = Address(listener.url, "simshard:ours", password_file=file)
    notice = announce([runs], address)
    yield address
    notice.release()


@pytest.mark.parametrize("name", SETTINGS_FILES)
def test_notify_finds_the_server_wherever_prefect_would(name, listener, runs, tmp_path):
    write_runs(runs, [0])
    (tmp_path / name).write_text(SETTINGS_FILES[name].format(url=listener.url))
    assert run("notify", "runs/run_0.npz", cwd=tmp_path).stderr == ""
    assert listener.requests == [
        ("/api/events", f"Basic {base64.b64encode(b'lab:secret').decode()}")
    ]


def test_notify_marks_the_run_although_the_settings_are_broken(runs, tmp_path):
    write_runs(runs, [0])
    (tmp_path / "prefect.toml").write_text("[api")
    assert "prefect.toml" in run("notify", "runs/run_0.npz", cwd=tmp_path).stderr
    assert (runs / "run_0.npz.done").exists()


@pytest.mark.parametrize("name", SETTINGS_FILES)
def test_another_users_file_does_not_choose_the_server(
    name, listener, give_away, runs, tmp_path, monkeypatch
):
    write_runs(runs, [0])
    (tmp_path / name).write_text(SETTINGS_FILES[name].format(url=listener.url))
    give_away(tmp_path / name)
    refusal = f"{tmp_path / name} belongs to another user"
    assert refusal in invoke("notify", "runs/run_0.npz", cwd=tmp_path).stderr
    assert refusal in invoke("ingest", "runs", "out", cwd=tmp_path, status=1).stderr
    assert listener.requests == []
    monkeypatch.setenv("PREFECT_API_URL", f"{listener.url}/chosen")
    assert find_server().url == f"{listener.url}/chosen"


def test_another_users_files_without_prefect_settings_do_not_matter(give_away, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = ["prefect"]\n')
    (tmp_path / ".env").write_text("EDITOR=vi\n")
    give_away(tmp_path / "pyproject.toml")
    give_away(tmp_path / ".env")
    assert find_server() is None


def test_the_password_goes_only_to_the_address_of_a_running_serve(served, monkeypatch):
    assert find_server() == served
    assert "ours" not in repr(served)
    monkeypatch.setenv("PREFECT_API_URL", served.url.replace("127.0.0.1", "localhost") + "/")
    assert find_server() == served
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "simshard:ours")
    for other in (served.url.replace("/api", "0/api"), served.url.replace("127.0.0.1", "[::1]")):
        monkeypatch.setenv("PREFECT_API_URL", other)
        assert find_server() == Address(other)


def test_what_a_killed_serve_left_is_not_believed_and_is_tidied(listener, runs):
    (file := private_folder() / "password").write_text("simshard:ours\n")
    announce([runs], Address(listener.url, password_file=file)).release()
    (stale,) = private_folder().glob("*.json")
    stale = stale.rename(stale.with_stem("serve-0"))
    assert find_server() is None
    announce([runs], None).release()
    assert not stale.exists()


@pytest.mark.parametrize("fault", ["foreign", "writable", "readable"])
def test_a_home_that_is_open_to_others_is_neither_believed_nor_used(fault, served, home, give_away):
    if fault == "foreign":
        give_away(home)
    elif fault == "writable":
        home.chmod(0o757)
    else:
        private_folder().chmod(0o755)
    assert find_server() is None
    with pytest.raises(SimshardError, match="is open to other users"):
        private_folder(create=True)


@pytest.fixture
def accounts(home, monkeypatch):
    """A user with a private group, which may write to the home, as after `umask 002; mkdir`."""
    home.chmod(0o775)
    gid = home.stat().st_gid
    accounts = SimpleNamespace(
        user=SimpleNamespace(pw_name="ada", pw_uid=os.geteuid(), pw_gid=gid),
        other=SimpleNamespace(pw_name="bob", pw_uid=os.geteuid() + 1, pw_gid=gid + 1),
        groups={gid: SimpleNamespace(gr_name="ada", gr_mem=["ada"])},
        attributes=[],
    )
    monkeypatch.setattr(pwd, "getpwuid", lambda _: accounts.user)
    monkeypatch.setattr(pwd, "getpwall", lambda: [accounts.user, accounts.other])
    monkeypatch.setattr(grp, "getgrgid", accounts.groups.__getitem__)
    monkeypatch.setattr(os, "listxattr", lambda _: accounts.attributes, raising=False)
    return accounts


def test_the_users_private_group_may_write_to_the_home(served, accounts):
    assert find_server() == served


@pytest.mark.parametrize("sharing", ["member", "primary group", "team", "unknown group", "ACL"])
def test_a_group_that_may_hold_others_may_not_write_to_the_home(sharing, accounts):
    (group,) = accounts.groups.values()
    if sharing == "member":
        group.gr_mem.append("bob")
    elif sharing == "primary group":
        accounts.other.pw_gid = accounts.user.pw_gid
    elif sharing == "team":
        group.gr_name = "staff"
    elif sharing == "unknown group":
        accounts.groups.clear()
    else:
        accounts.attributes.append("system.posix_acl_access")
    with pytest.raises(SimshardError, match="is open to other users"):
        private_folder()


def test_notify_names_the_runs_outside_every_served_folder(served, runs, tmp_path):
    for folder in (runs, runs / "nested", tmp_path / "runs_old", tmp_path / "disk"):
        write_runs(folder, [0])
    (tmp_path / "shortcut").symlink_to(runs / "nested")
    (runs / "linked").symlink_to(tmp_path / "disk")
    inside = [f"{name}/run_0.npz" for name in ("runs", "runs/nested", "shortcut", "runs/linked")]
    assert invoke("notify", *inside, cwd=tmp_path).stderr == ""
    warning = invoke("notify", *inside, "runs_old/run_0.npz", cwd=tmp_path).stderr
    assert f"will not take {tmp_path}/runs_old/run_0.npz: " in warning
    assert (tmp_path / "runs_old/run_0.npz.done").exists()
