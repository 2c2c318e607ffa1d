# Copyright (c) the gpufleet.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - The path of a kubeconfig on the controller. Credential plugins in it are run.
      - Defaults to the variable C(gpufleet_kubeconfig). With no such variable and no E(K8S_AUTH_HOST), it is
        E(K8S_AUTH_KUBECONFIG), E(KUBECONFIG) or C(~/.kube/config).
    type: str
  context:
    description: >-
      The kubeconfig's context. Defaults to the variable C(gpufleet_context), E(K8S_AUTH_CONTEXT), or the current one.
    type: str
  host:
    description: The API server's URL, instead of a kubeconfig. Defaults to E(K8S_AUTH_HOST).
    type: str
  api_key:
    description: The bearer token for O(host). Defaults to E(K8S_AUTH_API_KEY).
    type: str
  ca_cert:
    description: The certificate authority of O(host). Defaults to E(K8S_AUTH_SSL_CA_CERT).
    type: path
  validate_certs:
    description: Whether to check the certificate of O(host). Defaults to E(K8S_AUTH_VERIFY_SSL), and else to true.
    type: bool
  retry_for:
    description:
      - How many seconds a request is retried while the API server is unreachable or overloaded.
      - Defaults to the variable C(gpufleet_retry_for).
        Without that, it is 8 until the server has answered once in this run, and then 120.
    type: int
  gpu_resources:
    description: >-
      More extended resources that count GPUs, beside the vendors' own.
      Defaults to the variable C(gpufleet_gpu_resources).
    type: list
    elements: str
    version_added: 0.2.0
attributes:
  check_mode:
    description: Predicts its changes, and writes nothing to the cluster.
    support: full
  diff_mode:
    description: Shows what it changes.
    support: full
requirements:
  - kubernetes >= 31
  - PySocks, for a SOCKS proxy
notes:
  - It always runs on the controller, with the controller's Python and without become.
"""

    AZURE = r"""
options:
  resource_group:
    description: >-
      The cluster's resource group.
      This and the other options of the sign-in default to the keys of the variable C(gpufleet_aks).
    type: str
  cluster:
    description: The AKS cluster's name.
    type: str
  subscription_id:
    description: Defaults to E(AZURE_SUBSCRIPTION_ID).
    type: str
  auth:
    description: >-
      The sign-in method. No other is tried.
      It may be left out where the environment has a service principal or E(AZURE_FEDERATED_TOKEN_FILE).
    type: str
    choices: [service_principal, workload_identity, managed_identity, cli]
  tenant_id:
    description: Defaults to E(AZURE_TENANT_ID) or E(AZURE_TENANT).
    type: str
  client_id:
    description: Defaults to E(AZURE_CLIENT_ID).
    type: str
  client_secret:
    description: >-
      Defaults to E(AZURE_CLIENT_SECRET) or E(AZURE_SECRET). With none, E(AZURE_CLIENT_CERTIFICATE_PATH) is used.
    type: str
  cloud:
    description: >-
      V(AzureCloud), V(AzureChinaCloud) or V(AzureUSGovernment).
      Defaults to E(AZURE_CLOUD_ENVIRONMENT), and otherwise to V(AzureCloud).
    type: str
  endpoint:
    description: The address of Resource Manager in any other cloud. It needs O(authority).
    type: str
  authority:
    description: The address at which to sign in. Defaults to E(AZURE_AUTHORITY_HOST), and else to the cloud's.
    type: str
  ca_bundle:
    description: The certificate authorities to trust for those two addresses.
    type: path
  timeout:
    description: The longest wait for an operation, in seconds or like V(90m). Defaults to an hour.
    type: raw
attributes:
  check_mode:
    description: Predicts its changes, and writes nothing.
    support: full
  diff_mode:
    description: Shows what it changes.
    support: full
requirements:
  - azure-identity >= 1.20
notes:
  - It runs on the controller, and has been tested against a stand-in and recordings, not against Azure.
"""

    SETTINGS = r"""
options:
  settings:
    description: >-
      Values that replace the C(gpufleet_*) variables, which are read by default.
      The keys are their names without C(gpufleet_).
    type: dict
    default: {}
"""

    POOLS = r"""
options:
  pools:
    description: The pools, as M(gpufleet.cluster.fleet_info) returns them.
    type: list
    elements: dict
    required: true
"""

    READINGS = r"""
options:
  readings:
    description: >-
      Set by the action plugin. It is the file in which M(gpufleet.cluster.node_readings) keeps the nodes' answers.
    type: path
"""

    NODE = r"""
options:
  program:
    description: Set by the action plugin, which sends the controller's pynvml along. The node needs only Python 3.9.
    type: str
attributes:
  check_mode:
    description: Predicts its changes, and changes nothing.
    support: full
  diff_mode:
    description: Shows what it changes.
    support: full
"""
