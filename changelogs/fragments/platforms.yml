---
minor_changes:
  - >-
    site and upgrade try their pods and a change of a node's labels by server-side dry run before they make or bill anything.
    A cluster that would refuse them gets one message with the fix. ``--skip-tags preflight`` leaves that out.
  - A selector pool that names a NodePool of Karpenter, or a node group of EKS, GKE or AKS, may have no node.
  - >-
    The next site replaces the pods of the agent, the exporter and the device plugin once. The plugin is now privileged,
    so a policy that allowed it only ``SYS_ADMIN`` must be widened.
bugfixes:
  - The device plugin no longer crashes on MIG nodes with container toolkit 1.18.0 to 1.20.0.
  - On GKE the DaemonSets get the quota that critical pods need, and the agent and the exporter find the driver in ``/home/kubernetes/bin/nvidia``.
  - On OpenShift the accounts in ``gpufleet-system`` may use the security context constraint ``privileged``.
  - A node without Python 3.9 runs as one with no agent, and site says what it skips. Its device plugin used to wait 180 s and start with no configuration.
  - A layout with compute instances under the strategy mixed is refused under the GPU Operator too, whose plugin would advertise nothing.
  - >-
    The bundled Prometheus 3 scrapes a workload whose page has no Content-Type. If you run a Prometheus 2 there,
    keep its version in the image's tag, also beside a digest.
