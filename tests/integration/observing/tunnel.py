"""A control plane whose real Service proxy reaches a dibs on loopback, and that takes client certificates.

The API server refuses to dial a loopback pod. So it is given a tunnel to the pods' network, as in clusters
that use Konnectivity, and the tunnel maps the pods' addresses to local ports.
"""

import json
import select
import socket
import subprocess
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer
from threading import Thread

from dibs.sandbox.control_plane import ControlPlane


class Tunnel(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), _Connect)
        self.ports = {}
        """By a pod's address."""
        self.delivered = bytearray()
        """All that the pods have been sent."""
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()


class _Connect(BaseRequestHandler):
    def handle(self):
        caller, head = self.request, b""
        while b"\r\n\r\n" not in head and (piece := caller.recv(4096)):
            head += piece
        address = head.split()[1].decode().rpartition(":")[0]
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.ports[address])) as pod:
            caller.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (source := select.select([caller, pod], [], [])[0][0]).recv(2**16):
                if source is caller:
                    self.server.delivered += data
                (pod if source is caller else caller).sendall(data)


class TunnelledControlPlane(ControlPlane):
    """`carol.crt` and `carol.key` in its directory are the certificate of the user carol."""

    def __init__(self, processes):
        super().__init__(processes)
        directory = processes.directory
        self.tunnel = Tunnel(directory / "tunnel.sock")
        connection = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": "tunnel.sock"}}}
        egress = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        (directory / "egress.json").write_text(json.dumps(egress))
        command = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=carol -keyout carol.key -out carol.crt"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)

    def _run(self, name, *arguments):
        if name == "kube-apiserver":
            arguments += ("--egress-selector-config-file=egress.json", "--client-ca-file=carol.crt")
        return super()._run(name, *arguments)
