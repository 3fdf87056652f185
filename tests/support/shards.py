"""Ordinary WebDataset shards, written by webdataset and by GNU tar, and a server for them."""

import io
import re
import subprocess
import threading
import warnings
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import webdataset


def keyed(number, size=6, **members):
    return {
        "__key__": f"s{number:04d}",
        "u.npy": np.arange(size, dtype=np.float32).reshape(-1, 2) + number,
        "json": {"mach": number / 10},
        "cls": number % 3,
        "geo.stl": b"solid %d" % number,
    } | members


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def write_shards(folder, samples, per_shard=4, name="shards-%03d.tar"):
    folder.mkdir(parents=True, exist_ok=True)
    with webdataset.ShardWriter(str(folder / name), maxcount=per_shard, verbose=0) as writer:
        for item in samples:
            writer.write(item)
    return sorted(folder.glob(name.replace("%03d", "*")))


def gnu_tar(path, files, *options):
    """Pack the files, given by name, in that order."""
    source = path.parent / f".{path.name}.files"
    for name, content in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(content)
    subprocess.run(["tar", "-C", source, *options, "-caf", path, *files], check=True)
    return path


def members_of(pipeline):
    """Each dict without what says where it was read."""
    where = ("__url__", "__local_path__")
    return [{name: value for name, value in item.items() if name not in where} for item in pipeline]


def by_webdataset(shards, decode=False):
    with warnings.catch_warnings():
        # It leaves its files for the garbage collector to close.
        warnings.simplefilter("ignore", ResourceWarning)
        pipeline = webdataset.WebDataset(list(map(str, shards)), shardshuffle=False)
        return members_of(pipeline.decode() if decode else pipeline)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        file = server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if not file.is_file():
            self.send_error(404)
            return
        body = whole = file.read_bytes()
        wanted = server.has_ranges and re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        self.send_response(206 if wanted else 200)
        if wanted:
            start = int(wanted[1])
            body = whole[start : int(wanted[2]) + 1]
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(whole)}")
        if server.has_etags:
            self.send_header("ETag", f'"{hash(whole)}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if len(body) > 4096 and server.cuts:
            server.cuts -= 1
            body = body[:3000]
        server.sent.append(len(body))
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """Yield a web server. `sent` has the size of each reply, and the next `cuts` break off."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.sent, server.cuts = folder, [], 0
        server.has_ranges = server.has_etags = True
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
