# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: node
version_added: 0.1.0
author: The gpufleet.cluster contributors (@gpufleet)
short_description: Run tasks on a Kubernetes node, through the API server
description:
  - Runs each command as root in the node's own namespaces, through the node agent. It needs no SSH and no kubectl.
  - What a task starts stays in the agent's cgroup, and ends with the agent. Start long work with C(systemd-run).
  - A command is never sent twice. If the stream breaks, the host is unreachable and the command's outcome is unknown.
  - Without a kubeconfig or a context it takes the credentials as the modules do,
    from E(K8S_AUTH_HOST) or E(KUBECONFIG).
extends_documentation_fragment: [ansible.builtin.connection_pipelining]
options:
  node:
    description: The node's name, or its IP address in the cluster.
    type: str
    vars: [name: inventory_hostname, name: ansible_host, name: ansible_kubernetes_node]
  kubeconfig:
    description: The path of a kubeconfig.
    type: str
    vars: [name: gpufleet_kubeconfig]
  context:
    description: The kubeconfig's context.
    type: str
    vars: [name: gpufleet_context]
  aks:
    description: The fleet's AKS cluster, whose kubeconfig is used where it has C(fetch_kubeconfig).
    type: dict
    vars: [name: gpufleet_aks]
  retry_for:
    description: How long to retry while the API server is unreachable or overloaded, as in the modules.
    type: raw
    vars: [name: gpufleet_retry_for]
  remote_user:
    description: Commands start as root, so becoming root needs no sudo on the node.
    type: str
    default: root
    choices: [root]
"""

EXAMPLES = r"""
- name: Read the GPUs of a node that has no SSH
  hosts: h100-1
  connection: gpufleet.cluster.node
  gather_facts: false
  vars:
    gpufleet_context: prod
  tasks:
    - name: Read the GPUs
      gpufleet.cluster.gpu_info:
"""

import contextlib
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase

from ..module_utils._base import replies
from ..module_utils._base.errors import FleetError
from ..module_utils._base.types import Params
from ..module_utils._clients.kube import agent, pod_exec
from ..plugin_utils import _aks_kubeconfig, _routes, _run_notes


class Connection(ConnectionBase):
    transport = "gpufleet.cluster.node"
    has_pipelining = True
    has_tty = False

    def _cluster(self) -> Params:
        planned = _run_notes.fleet()
        given = {key: planned.get(f"gpufleet_{key}", self.get_option(key)) for key in ("kubeconfig", "context", "aks")}
        kubeconfig = given["kubeconfig"] or _aks_kubeconfig.path(given["aks"])
        context = given["context"] or _run_notes.recall("context", kubeconfig)
        return {
            "kubeconfig": kubeconfig,
            "context": context,
            "retry_for": _run_notes.retry_for(self.get_option("retry_for")),
        }

    def _connect(self) -> Connection:
        if not self._connected:
            try:
                cluster, node = self._cluster(), self.get_option("node")
                self._route = _routes.recall(cluster, node) or _routes.find(cluster, node)
            except FleetError as error:
                raise AnsibleConnectionFailure(str(error)) from None
            self._connected = True
        return self

    def _run(self, command: list[str], stdin: bytes = b"") -> pod_exec.Finished:
        def send() -> pod_exec.Finished:
            return pod_exec.run(
                self._route.client, self._route.pod, [*agent.ON_NODE, *command], stdin, most=replies.FILE
            )

        self._connect()
        try:
            if self._route.is_recalled:
                with contextlib.suppress(pod_exec.NotStarted):
                    return send()
                self._route = _routes.find(self._cluster(), self.get_option("node"))
            return send()
        except FleetError as error:
            raise AnsibleConnectionFailure(f"{self.get_option('node')}: {error}") from None

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        # Root is never asked for a password, so become needs no dialogue.
        finished = self._run(["/bin/sh", "-c", cmd], in_data or b"")
        return finished.status, finished.stdout, finished.stderr

    def _transfer(self, command: list[str], stdin: bytes = b"") -> bytes:
        finished = self._run(command, stdin)
        if finished.status:
            cause = finished.stderr.decode(errors="replace").strip()
            raise AnsibleError(f"{command[-1]} on {self.get_option('node')}: {cause}")
        return finished.stdout

    def put_file(self, in_path: str, out_path: str) -> None:
        self._transfer(["/bin/sh", "-c", 'cat > "$0"', out_path], Path(in_path).read_bytes())

    def fetch_file(self, in_path: str, out_path: str) -> None:
        Path(out_path).write_bytes(self._transfer(["cat", "--", in_path]))

    def close(self) -> None:
        self._connected = False

    def reset(self, *__: Any) -> None:
        self.close()
