"""A package registry and one other site, reached only through a company's proxy."""

import io
import json
import socket
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distribution

from remit.host.confinement.network import relay

URL = "http://packages.invalid"


class Registry(ThreadingHTTPServer):
    """It is its own proxy: every tunnel leads back to it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.pages, self.tunnels = {"/": b"a page"}, []
        threading.Thread(target=self.serve_forever, daemon=True).start()
        self.env = {
            "HTTP_PROXY": f"http://127.0.0.1:{self.server_port}",
            "HTTPS_PROXY": f"http://127.0.0.1:{self.server_port}",
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_INDEX_URL": f"{URL}/simple",
            "PIP_TRUSTED_HOST": "packages.invalid",
            "UV_DEFAULT_INDEX": f"{URL}/simple",
            "npm_config_registry": f"{URL}/",
            "npm_config_audit": "false",
        }

    def add_npm(self, name, files, **manifest):
        manifest |= {"name": name, "version": "1.0.0"}
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for path, text in (files | {"package.json": json.dumps(manifest)}).items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size, member.mode = len(text), 0o755
                tar.addfile(member, io.BytesIO(text.encode()))
        self.pages[f"/{name}.tgz"] = archive.getvalue()
        versions = {"1.0.0": manifest | {"dist": {"tarball": f"{URL}/{name}.tgz"}}}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        self.pages[f"/{name.replace('/', '%2f')}"] = json.dumps(listing).encode()

    def add_wheel(self, name, version, files):
        stem = f"{name.replace('-', '_')}-{version}"
        record = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files = {f"{stem}.dist-info/{k}": v for k, v in record.items()} | files
        files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as wheel:
            for path, content in files.items():
                wheel.writestr(path, content)
        self.pages[path := f"/{stem}-py3-none-any.whl"] = archive.getvalue()
        self.pages[f"/simple/{name}/"] = f'<a href="{path}">{path[1:]}</a>'.encode()

    def add_installed(self, *names):
        for name in names:
            found = distribution(name)
            own = (f for f in found.files if f.parts[0] != ".." and f.suffix != ".pyc")
            self.add_wheel(name, found.version, {str(f): f.read_binary() for f in own})


class Request(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self.send_response(200)
        self.end_headers()
        relay(self.connection, socket.create_connection(self.server.server_address))

    def do_GET(self):
        page = self.server.pages.get(self.path.removeprefix(URL))
        self.send_response(404 if page is None else 200)
        self.send_header("content-type", "text/html" if "/simple/" in self.path else "text/plain")
        self.send_header("content-length", str(len(page or b"")))
        self.end_headers()
        self.wfile.write(page if page and self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
