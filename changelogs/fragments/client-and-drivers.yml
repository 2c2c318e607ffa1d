---
minor_changes:
  - The API server can be reached through an ``https://`` or ``socks5://`` proxy. SOCKS needs PySocks, which ``requirements.txt`` now lists.
  - A credential plugin is run again when the API server refuses its token, and when its client certificate expires.
bugfixes:
  - On Python 3.13, a cluster whose certificates have no key identifiers, such as an older one of EKS, is no longer refused.
  - >-
    Requests and commands on nodes choose the same proxy, as kubectl does, with any version of the ``kubernetes`` package.
    ``HTTPS_PROXY``, ``NO_PROXY``, the kubeconfig's ``proxy-url`` and a login in the proxy's URL all count. ``NO_PROXY`` no longer
    overrides ``proxy-url``, and ``ALL_PROXY`` is not read.
  - With ``kubernetes`` 36.0.0, the token of a kubeconfig is sent.
  - An expired token runs the credential plugin once, and not once for each thread.
  - A long list of nodes or pods no longer fails with 410 when etcd is compacted.
  - >-
    With apt, the driver comes with the compiler that the kernel was built with. Its module failed to build for the 6.x kernels
    of Ubuntu 22.04.
  - The kubelet's root is found on k3s and MicroK8s. It was taken to be ``/var/lib/kubelet``.
  - A package repository that fails is named with its answer, and ``driver.version`` is no longer blamed for it.
  - >-
    The driver and the OS of nodes of EKS, Karpenter, OpenShift, DigitalOcean, Gardener, Bottlerocket, Talos and Flatcar are only
    verified, as on AKS and GKE, since they belong to the node's image. If you install the driver on a plain image of your own there,
    set ``owners: {driver: gpufleet}``.
  - A pod that cannot start is explained by its latest failure. A passing one, such as a slow ConfigMap, could hide a missing host path.
