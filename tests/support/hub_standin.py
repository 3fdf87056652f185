"""Loopback stand-in for the dataset-repo routes that huggingface_hub 2.9 calls, over LFS and Xet.

Written from the *client's* source: it shows what the client does, not what the real Hub does. The
quotas are the Hub's documented ones, and the signing of ranges is what others have measured there.
Everything lives in memory. Two ports: the API, and "storage" (pre-signed URLs, redirect target).

    with Hub() as hub:            # hub.url -> HF_ENDPOINT (set it before importing huggingface_hub)
        hub.fail("POST", "/commit/", status=504, after=True)   # commit lands, reply is lost
        hub.fail("GET", "/blob/", cut=1000)                    # connection drops after 1000 bytes
        hub.fail("GET", "/blob/", corrupt=True)                # one flipped byte, same length
        hub.fail("PUT", "/blob/", drop=True)                   # no reply at all
        hub.fail("POST", "/commit/", then=function)            # called first, as the request waits
        hub.serve(folder)                                      # its URL on a plain web server
        hub.log                                                # [Request]
        hub.signing_key += 1                                   # every signed URL expires
        hub.repos[name].is_xet_v2 = True                       # large files have only a Xet hash

A file that comes over Xet is put together from the chunks that arrived. It is served over HTTP.
"""

import base64
import hashlib
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlsplit

from faults_by_request import Faults
from xet_formats import chunks_of, files_of

LFS_SPEC = "https://git-lfs.github.com/spec/v1"
LFS_SUFFIXES = (".tar", ".npy", ".npz", ".gz", ".zst", ".parquet", ".h5", ".png")
REPO = r"(?P<rid>[^/]+/[^/]+?)"
API = "/api/datasets/" + REPO
REV = r"/(?P<rev>[^/]+)"
# Requests in five minutes, on a free account.
QUOTAS, QUOTA_SECONDS = {"resolvers": 5000, "api": 1000}, 300
ROUTES = [
    ("GET", API + "/xet-write-token" + REV, "xet_token"),
    ("GET", r"/v1/chunks/.*", "xet_chunk"),
    ("POST", r"/v1/xorbs/[^/]+/(?P<xorb>\w+)", "xet_xorb"),
    ("POST", r"(?:/v1)?/shards", "xet_shard"),
    ("POST", "/api/repos/create", "create"),
    ("POST", "/api/validate-yaml", "validate"),
    ("POST", API + "/preupload" + REV, "preupload"),
    ("POST", "/datasets/" + REPO + r"\.git/info/lfs/objects/batch", "batch"),
    ("PUT", r"/blob/(?P<oid>\w+)(?:/(?P<part>\d+))?", "put"),
    ("POST", r"/complete/(?P<oid>\w+)", "complete"),
    ("POST", "/verify", "verify"),
    ("POST", API + "/commit" + REV, "commit"),
    ("GET", API + "(?:/revision" + REV + ")?", "info"),
    ("GET", API + "/tree" + REV + "(?:/(?P<path>.*))?", "tree"),
    ("POST", API + "/paths-info" + REV, "paths_info"),
    ("POST", API + "/tag" + REV, "tag"),
    ("POST", API + "/branch/(?P<name>[^/]+)", "branch"),
    ("GET", API + "/refs", "refs"),
    ("GET|HEAD", "/datasets/" + REPO + "/resolve" + REV + "/(?P<path>.+)", "resolve"),
    ("GET|HEAD", r"/blob/(?P<oid>\w+)", "blob"),
    ("GET", r"/web/(?P<site>\d+)/(?P<path>.+)", "web"),
]


class Request(NamedTuple):
    method: str
    path: str
    status: int
    had_auth: bool
    range: str | None
    size: int  # of the reply's body, as far as it was sent


class Refusal(Exception):
    def __init__(self, status, message, code=None, headers=None):
        extra = {"X-Error-Code": code} if code else {}
        self.reply = (
            status,
            {"X-Error-Message": message, **extra, **(headers or {})},
            {"error": message},
        )


@dataclass
class Repo:
    private: bool
    algorithm: str = "sha1"  # of git's object ids
    is_gated: bool = False
    is_xet_v2: bool = False
    commits: dict = field(default_factory=dict)  # sha -> {path: bytes (regular) | str (its blob)}
    branches: dict = field(default_factory=dict)
    tags: dict = field(default_factory=dict)

    def at(self, rev):
        sha = self.branches.get(rev) or self.tags.get(rev) or rev
        if sha not in self.commits:
            raise Refusal(404, "Invalid rev id", "RevisionNotFound")
        return sha, self.commits[sha]

    def add(self, branch, files):
        sha = git_oid(repr((len(self.commits), sorted(files.items()))).encode(), self.algorithm)
        self.commits[sha], self.branches[branch] = files, sha
        return sha


def git_oid(data, algorithm="sha1"):
    return hashlib.new(algorithm, b"blob %d\0" % len(data) + data).hexdigest()


class Server(ThreadingHTTPServer):
    request_queue_size = 256


class Hub(Faults):
    def __init__(self, token="hf_standin", page_size=1000, part_size=8 << 20):
        self.token, self.page_size, self.part_size = token, page_size, part_size
        self.reset()
        self.sites = []
        # They outlast a reset, since the client remembers which it has sent.
        self.xorbs = {}
        self.lock = threading.Lock()
        self.servers = [Server(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)

    def reset(self):
        self.repos, self.blobs, self.parts, self.faults, self.log = {}, {}, {}, [], []
        self.latency, self.signing_key = 0, 0
        self.xet_hashes = {}  # by SHA-256
        self.counted = {kind: [] for kind in QUOTAS}
        self.max_card_bytes = 1_000_000
        self.redirects = True  # a mirror may serve large files itself

    def count(self, path):
        """Count a request against its quota, or refuse it."""
        kind = "api" if path.startswith("/api/") else "resolvers" if "/resolve/" in path else None
        if kind:
            times, now = self.counted[kind], time.monotonic()
            if times and now - times[0] > QUOTA_SECONDS:
                times.clear()
            if len(times) >= QUOTAS[kind]:
                limit = f'"{kind}";r=0;t={int(times[0] + QUOTA_SECONDS - now) + 1}'
                raise Refusal(429, "Too many requests", headers={"RateLimit": limit})
            times.append(now)

    def __enter__(self):
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def upload(self, name, folder, prefix=""):
        """Commit a folder's files, and no others, to a private repository. Return its URL."""
        files = {}
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            data = files[path := prefix + file.relative_to(folder).as_posix()] = file.read_bytes()
            if file.suffix in (*LFS_SUFFIXES, ".part"):
                files[path] = hashlib.sha256(data).hexdigest()
                self.blobs[files[path]] = data
        self.repos.setdefault(name, Repo(private=True)).add("main", files)
        return f"hf://datasets/{name}/{prefix}".rstrip("/")

    def serve(self, folder, ranges=True):
        self.sites.append((folder, ranges))
        return f"{self.url}/web/{len(self.sites) - 1}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):  # the client stopped reading
            super().handle()

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def serve(self):
        hub = self.hub = self.server.hub
        url = urlsplit(self.path)
        self.query, self.body = parse_qs(url.query), self.read_body()
        with hub.lock:
            fault = hub.take_fault(self.command, url.path)
        if fault.get("then"):
            fault["then"]()
        time.sleep(hub.latency)
        is_spoilt = fault.get("status") or fault.get("drop")
        with hub.lock:
            try:
                if not is_spoilt or fault["after"]:
                    status, headers, body = self.route(url.path)
                if is_spoilt:
                    raise Refusal(fault["status"], fault["message"], headers=fault["headers"])
            except Refusal as refusal:
                status, headers, body = refusal.reply
            if not isinstance(body, bytes):
                body = json.dumps(body).encode()
                headers = {"Content-Type": "application/json", **headers}
            asked = "Authorization" in self.headers, self.headers.get("Range")
            size = len(body[: fault.get("cut")])
            hub.log.append(Request(self.command, url.path, status, *asked, size))
        if fault.get("drop"):
            self.close_connection = True
            return
        if fault.get("corrupt") and body:
            i = len(body) // 2
            body = body[:i] + bytes([body[i] ^ 0xFF]) + body[i + 1 :]
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: fault.get("cut")])
        if fault.get("cut") is not None:
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def route(self, path):
        self.hub.count(path)
        for methods, pattern, name in ROUTES:
            if self.command in methods.split("|") and (match := re.fullmatch(pattern, path)):
                args = {k: unquote(v) for k, v in match.groupdict().items() if v is not None}
                reply = getattr(self, "on_" + name)(**args)
                return reply if isinstance(reply, tuple) else (200, {}, reply)
        raise Refusal(404, "route not served by the stand-in")

    @property
    def json(self):
        return json.loads(self.body)

    def authorised(self):
        return self.headers.get("Authorization") == f"Bearer {self.hub.token}"

    def need_token(self):
        if not self.authorised():
            raise Refusal(401, "Invalid credentials in Authorization header")

    def repo(self, rid, write=False):
        if write:
            self.need_token()
        repo = self.hub.repos.get(rid)
        if repo is None or (repo.private and not self.authorised()):
            # Always send the code: the client takes a bare 401 for a missing repo only on https.
            raise Refusal(404 if self.authorised() else 401, "Repository not found", "RepoNotFound")
        self.algorithm, self.is_xet_v2 = repo.algorithm, repo.is_xet_v2
        return repo

    def entry(self, path, value):
        if isinstance(value, bytes):
            oid = git_oid(value, self.algorithm)
            return {"type": "file", "path": path, "size": len(value), "oid": oid}
        size = len(self.hub.blobs[value])
        pointer = f"version {LFS_SPEC}\noid sha256:{value}\nsize {size}\n".encode()
        entry = {
            "type": "file",
            "path": path,
            "size": size,
            "oid": git_oid(pointer, self.algorithm),
        }
        if self.is_xet_v2:
            return entry | {"xetHash": value}
        lfs = {"oid": value, "size": size, "pointerSize": len(pointer)}
        return entry | {"lfs": lfs, "xetHash": self.hub.xet_hashes.get(value)}

    def entries(self, files):
        folders = {p[:i] for p in files for i, c in enumerate(p) if c == "/"}
        found = {
            p: {"type": "directory", "path": p, "size": 0, "oid": git_oid(p.encode())}
            for p in folders
        }
        return dict(sorted({**found, **{p: self.entry(p, v) for p, v in files.items()}}.items()))

    def on_create(self):
        self.need_token()
        rid = f"{self.json['organization'] or 'user'}/{self.json['name']}"
        reply = {"url": f"{self.hub.url}/datasets/{rid}"}
        if rid in self.hub.repos:
            return 409, {}, {**reply, "error": "You already created this dataset repo"}
        repo = self.hub.repos[rid] = Repo(private=self.json.get("visibility") == "private")
        repo.add("main", {".gitattributes": b"*.tar filter=lfs diff=lfs merge=lfs -text\n"})
        return reply

    def on_validate(self):
        if len(self.json["content"]) > self.hub.max_card_bytes:
            return 413, {"Content-Type": "text/plain"}, b"Payload Too Large"
        return {"errors": [], "warnings": []}

    def on_xet_token(self, rid, rev):
        self.repo(rid, write=True)
        expiry, url = int(time.time()) + 900, self.hub.storage
        named = {"Cas-Url": url, "Access-Token": "xet", "Token-Expiration": expiry}
        headers = {f"X-Xet-{name}": value for name, value in named.items()}
        return 200, headers, {"accessToken": "xet", "exp": expiry, "casUrl": url}

    def on_xet_chunk(self):
        raise Refusal(404, "no such chunk")

    def on_xet_xorb(self, xorb):
        self.hub.xorbs[xorb] = list(chunks_of(self.body))
        return {"was_inserted": True}

    def on_xet_shard(self):
        for xet_hash, content in files_of(self.body, self.hub.xorbs):
            sha256 = hashlib.sha256(content).hexdigest()
            self.hub.blobs[xet_hash] = self.hub.blobs[sha256] = content
            self.hub.xet_hashes[sha256] = xet_hash
        return {"result": 1}

    def on_preupload(self, rid, rev):
        _, files = self.repo(rid, write=True).at(rev)
        reply = []
        for item in self.json["files"]:
            path, old = item["path"], files.get(item["path"])
            lfs = path.endswith(LFS_SUFFIXES) or item["size"] > 10 << 20
            if lfs and self.is_xet_v2:
                if not self.json.get("supportsXetUploadMode"):
                    raise Refusal(400, "This repository takes large files only over Xet")
                reply.append(
                    {"path": path, "uploadMode": "xet", "shouldIgnore": False, "xetHash": old}
                )
                continue
            reply.append(
                {
                    "path": path,
                    "uploadMode": "lfs" if lfs else "regular",
                    "shouldIgnore": False,
                    "oid": git_oid(old, self.algorithm) if isinstance(old, bytes) else old,
                }
            )
        return {"files": reply}

    def on_batch(self, rid):
        self.repo(rid, write=True)
        hub, objects = self.hub, self.json["objects"]
        for item in objects:
            oid, size = item["oid"], item["size"]
            if oid in hub.blobs:
                continue
            upload = {"href": f"{hub.storage}/blob/{oid}"}
            if size > hub.part_size:
                parts = {
                    str(n + 1): f"{upload['href']}/{n + 1}"
                    for n in range(-(-size // hub.part_size))
                }
                upload = {
                    "href": f"{hub.url}/complete/{oid}",
                    "header": {"chunk_size": str(hub.part_size), **parts},
                }
            item["actions"] = {"upload": upload, "verify": {"href": f"{hub.url}/verify"}}
        return {"transfer": "basic", "objects": objects}

    def store(self, oid, data):
        if hashlib.sha256(data).hexdigest() != oid:
            raise Refusal(400, "content does not match oid")
        self.hub.blobs[oid] = data

    def on_put(self, oid, part=None):
        if part is None:
            self.store(oid, self.body)
        else:
            self.hub.parts[oid, int(part)] = self.body
        return 200, {"ETag": f'"{git_oid(self.body)}"'}, b""

    def on_complete(self, oid):
        self.store(oid, b"".join(self.hub.parts[oid, p["partNumber"]] for p in self.json["parts"]))
        return {}

    def on_verify(self):
        if len(self.hub.blobs.get(self.json["oid"], b"")) != self.json["size"]:
            raise Refusal(404, "object not uploaded")
        return {}

    def on_commit(self, rid, rev):
        repo = self.repo(rid, write=True)
        if "create_pr" in self.query:
            raise Refusal(501, "pull requests are not served by the stand-in")
        if rev not in repo.branches:
            raise Refusal(404, "Invalid rev id", "RevisionNotFound")
        head, files = repo.at(rev)
        files = dict(files)
        for line in map(json.loads, self.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "header":
                if not head.startswith(value.get("parentCommit", "")):
                    raise Refusal(412, "A commit has happened since. Please refresh and try again.")
            elif key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                if (value["algo"] == "xet") != repo.is_xet_v2:
                    raise Refusal(400, "This repository has another kind of hash")
                if value["oid"] not in self.hub.blobs:
                    raise Refusal(400, "LFS pointer to a file that does not exist")
                files[value["path"]] = value["oid"]
            elif key == "deletedFile":
                if files.pop(value["path"], None) is None:
                    raise Refusal(404, "A file with this name doesn't exist", "EntryNotFound")
            elif key == "deletedFolder":
                files = {
                    p: v
                    for p, v in files.items()
                    if not p.startswith(value["path"].rstrip("/") + "/")
                }
        sha = repo.add(rev, files)
        return {"commitOid": sha, "commitUrl": f"{self.hub.url}/datasets/{rid}/commit/{sha}"}

    def on_info(self, rid, rev="main"):
        repo = self.repo(rid)
        sha, files = repo.at(rev)
        return {
            "id": rid,
            "sha": sha,
            "private": repo.private,
            "siblings": [{"rfilename": p} for p in sorted(files)],
        }

    def on_tree(self, rid, rev, path=""):
        everything = self.entries(self.repo(rid).at(rev)[1])
        prefix = path.rstrip("/") + "/" if path else ""
        deep = self.query.get("recursive", [""])[0].lower() in ("true", "1")
        found = [
            e
            for p, e in everything.items()
            if p.startswith(prefix) and (deep or "/" not in p[len(prefix) :])
        ]
        if path and not found:
            raise Refusal(404, "Entry not found", "EntryNotFound")
        start = int(self.query.get("cursor", [0])[0])
        end = start + self.hub.page_size
        link = (
            f'<{self.hub.url}{urlsplit(self.path).path}?recursive={deep}&cursor={end}>; rel="next"'
        )
        return 200, {"Link": link} if end < len(found) else {}, found[start:end]

    def on_paths_info(self, rid, rev):
        everything = self.entries(self.repo(rid).at(rev)[1])
        return [
            everything[p] for p in parse_qs(self.body.decode()).get("paths", []) if p in everything
        ]

    def on_tag(self, rid, rev):
        repo = self.repo(rid, write=True)
        if self.json["tag"] in repo.tags:
            raise Refusal(409, "Tag reference exists already")
        repo.tags[self.json["tag"]] = repo.at(rev)[0]
        return {}

    def on_branch(self, rid, name):
        repo = self.repo(rid, write=True)
        if name in repo.branches:
            raise Refusal(409, "Reference already exists")
        repo.branches[name] = repo.at(self.json.get("startingPoint", "main"))[0]
        return {}

    def on_refs(self, rid):
        repo = self.repo(rid)

        def refs(kind, named):
            return [
                {"name": n, "ref": f"refs/{kind}/{n}", "targetCommit": sha}
                for n, sha in named.items()
            ]

        return {
            "branches": refs("heads", repo.branches),
            "tags": refs("tags", repo.tags),
            "converts": [],
            "pullRequests": [],
        }

    def on_resolve(self, rid, rev, path):
        sha, files = self.repo(rid).at(rev)
        headers = {"X-Repo-Commit": sha}
        if self.hub.repos[rid].is_gated:
            message = f"Access to dataset {rid} is restricted. You must have access to it."
            raise Refusal(403 if self.authorised() else 401, message, "GatedRepo")
        if path not in files:
            raise Refusal(404, "Entry not found", "EntryNotFound", headers)
        value = files[path]
        if isinstance(value, bytes):
            return self.ranged(value, {**headers, "ETag": f'"{git_oid(value, self.algorithm)}"'})
        if not self.hub.redirects:
            return self.ranged(self.hub.blobs[value], headers)
        signed = f"key={self.hub.signing_key}&range={quote(self.headers.get('Range', ''))}"
        return (
            302,
            {
                **headers,
                "Location": f"{self.hub.storage}/blob/{value}?{signed}",
                "X-Linked-Etag": f'"{value}"',
                "X-Linked-Size": len(self.hub.blobs[value]),
            },
            b"",
        )

    def on_blob(self, oid):
        if self.query.get("key") != [str(self.hub.signing_key)]:
            raise Refusal(403, "Request has expired")
        # A URL that was resolved with a range serves no other.
        if "range" in self.query and self.query["range"] != [self.headers.get("Range")]:
            raise Refusal(403, "Auth failed: invalid range")
        if oid not in self.hub.blobs:
            raise Refusal(404, "no such object")
        return self.ranged(self.hub.blobs[oid], {"ETag": f'"{oid}"'})

    def on_web(self, site, path):
        folder, has_ranges = self.hub.sites[int(site)]
        if ".." in path or not (folder / path).is_file():
            raise Refusal(404, "no such file")
        data = (folder / path).read_bytes()
        return self.ranged(data, {}) if has_ranges else (200, {}, data)

    def ranged(self, data, headers):
        headers = {**headers, "Accept-Ranges": "bytes"}
        match = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not match or not any(match.groups()):
            return 200, headers, data
        first, last = match.groups()
        start = int(first) if first else max(len(data) - int(last), 0)
        end = min(int(last) + 1, len(data)) if first and last else len(data)
        if start >= end:
            return 416, {"Content-Range": f"bytes */{len(data)}"}, b""
        return (
            206,
            {**headers, "Content-Range": f"bytes {start}-{end - 1}/{len(data)}"},
            data[start:end],
        )
