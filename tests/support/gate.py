"""A way to the lab's API server that a test can cut."""

import contextlib
import select
import socket
import threading

import yaml

from lab.host import layout


class Gate:
    def __init__(self, listener, target):
        self.listener, self.target, self.is_open = listener, target, True

    def _carry(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(self.target) as server:
            other = {client: server, server: client}
            while self.is_open:
                for source in select.select(list(other), [], [], 0.05)[0]:
                    if not (data := source.recv(65536)):
                        return
                    other[source].sendall(data)

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._carry, args=(self.listener.accept()[0],), daemon=True).start()


@contextlib.contextmanager
def running(kubeconfig):
    """Writes a kubeconfig that leads through it."""
    content = yaml.safe_load(layout.KUBECONFIG.read_text())
    cluster = content["clusters"][0]["cluster"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        gate = Gate(listener, ("127.0.0.1", int(cluster["server"].rpartition(":")[2])))
        cluster["server"] = f"https://127.0.0.1:{listener.getsockname()[1]}"
        kubeconfig.write_text(yaml.safe_dump(content))
        threading.Thread(target=gate.serve, daemon=True).start()
        try:
            yield gate
        finally:
            listener.shutdown(socket.SHUT_RDWR)
