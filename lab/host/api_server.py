"""A real API server and its etcd, with no nodes and no controllers, for tests of admission.

It needs no root and no lab.
"""

import contextlib
import http.client
import secrets
import socket
import ssl
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import build, credentials
from .control_plane import command
from .layout import SERVICE_NETWORK, LabError
from .system import wait_until, write

# etcd asks for no token, so it listens on socket files in the private folder. It wants their names in this form.
ETCD, ETCD_PEER = "unix://etcd:1", "unix://etcd:2"


@dataclass(frozen=True)
class Server:
    kubeconfig: Path


@contextlib.contextmanager
def _process(folder: Path, arguments: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    # The kernel ends it with the thread that started it, even if that is killed.
    tied = ["setpriv", "--pdeathsig=KILL", *arguments]
    with (
        (folder / f"{Path(arguments[0]).name}.log").open("wb") as log,
        subprocess.Popen(tied, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def _etcd(programs: Path) -> list[str]:
    urls = {"listen_client_urls": ETCD, "advertise_client_urls": ETCD, "listen_peer_urls": ETCD_PEER}
    return command(
        "etcd", programs, **urls, data_dir="data", unsafe_no_fsync="true", heartbeat_interval=10, election_timeout=50
    )


def _api(programs: Path, port: int, version: str, plugins: Sequence[str]) -> list[str]:
    return command(
        "kube-apiserver",
        programs,
        etcd_servers=ETCD,
        bind_address="127.0.0.1",
        advertise_address="127.0.0.1",
        endpoint_reconciler_type="none",
        secure_port=port,
        tls_cert_file="server.crt",
        tls_private_key_file="server.key",
        token_auth_file="tokens.csv",
        authorization_mode="RBAC",
        enable_admission_plugins=",".join(plugins),
        # No controller makes the service accounts that it would look for.
        disable_admission_plugins="ServiceAccount",
        # Without it, 1.30 drops a pod's resourceClaims.
        feature_gates="DynamicResourceAllocation=true" if version == "1.30" else "",
        allow_privileged="true",
        service_cluster_ip_range=SERVICE_NETWORK,
        service_account_issuer="https://kubernetes.default.svc",
        service_account_key_file="server.key",
        service_account_signing_key_file="server.key",
    )


def _answers(port: int, tls: ssl.SSLContext, token: str, path: str) -> bool:
    with (
        contextlib.suppress(OSError),
        contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, context=tls, timeout=5)) as connection,
    ):
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        return connection.getresponse().status == 200
    return False


@contextlib.contextmanager
def running(
    folder: Path, version: str = "1.34", plugins: Sequence[str] = (), flags: Sequence[str] = ()
) -> Iterator[Server]:
    """`plugins` are admission plugins beyond the default ones, and `flags` go to the server.

    The kubeconfig is an administrator's.
    """
    programs = build.api_programs(version)
    folder = folder.resolve() / f"api-server-{secrets.token_hex(4)}"
    folder.mkdir(mode=0o700, parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = secrets.token_hex(24)
    credentials.loopback_tls(folder)
    tls = ssl.create_default_context(cafile=folder / "ca.crt")
    write(folder / "tokens.csv", f"{token},admin,admin,system:masters\n", 0o600)
    write(folder / "kubeconfig", credentials.kubeconfig(f"https://127.0.0.1:{port}", token, folder), 0o600)
    with (
        _process(folder, _etcd(programs)) as etcd,
        _process(folder, [*_api(programs, port, version, plugins), *flags]) as api,
    ):

        def ready() -> bool:
            if etcd.poll() is not None or api.poll() is not None:
                raise LabError(f"The API server stopped while it was starting. Its logs are in {folder}.")
            return all(_answers(port, tls, token, path) for path in ("/readyz", "/api/v1/namespaces/default"))

        wait_until(ready, f"the API server. Its logs are in {folder}", pause=0.05)
        yield Server(folder / "kubeconfig")
