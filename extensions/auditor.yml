---
# A read-only account for the verify playbook. It cannot exec, reach a kubelet, or read a Secret. See docs/verify.md.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ServiceAccount
    metadata: {name: gpufleet-auditor, namespace: default}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: gpufleet-auditor}
    rules:
      - {apiGroups: [""], resources: [nodes, pods, services], verbs: [get, list]}
      # GET requests to the exporters and to Prometheus. RBAC cannot narrow this by label, so it reaches other pods' ports too.
      - {apiGroups: [""], resources: [pods/proxy, services/proxy], verbs: [get]}
      - {apiGroups: [""], resources: [configmaps], resourceNames: [gpufleet, gpufleet-maintenance, gpufleet-objects], verbs: [get]}
      # The GPUs' history.
      - apiGroups: [""]
        resources: [configmaps]
        verbs: [get]
        resourceNames: [
          gpufleet-history-00, gpufleet-history-01, gpufleet-history-02, gpufleet-history-03,
          gpufleet-history-04, gpufleet-history-05, gpufleet-history-06, gpufleet-history-07,
          gpufleet-history-08, gpufleet-history-09, gpufleet-history-10, gpufleet-history-11,
          gpufleet-history-12, gpufleet-history-13, gpufleet-history-14, gpufleet-history-15,
          gpufleet-history-16, gpufleet-history-17, gpufleet-history-18, gpufleet-history-19,
          gpufleet-history-20, gpufleet-history-21, gpufleet-history-22, gpufleet-history-23,
          gpufleet-history-24, gpufleet-history-25, gpufleet-history-26, gpufleet-history-27,
          gpufleet-history-28, gpufleet-history-29, gpufleet-history-30, gpufleet-history-31,
        ]
      # Whether a pool with no node exists.
      - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
      # Drift in our objects. ConfigMaps are left out, since RBAC cannot narrow a list to ours.
      - {apiGroups: [""], resources: [limitranges, namespaces, resourcequotas], verbs: [get, list]}
      - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, serviceaccounts], verbs: [list]}
      - {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list]}
      - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list]}
      - {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [list]}
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles, rolebindings, roles], verbs: [list]}
      - {apiGroups: [monitoring.coreos.com], resources: [podmonitors, prometheuses, prometheusrules], verbs: [list]}
      - {apiGroups: [azmonitoring.coreos.com], resources: [podmonitors], verbs: [list]}
      - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: [list]}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: gpufleet-auditor}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-auditor}
    subjects:
      - {kind: ServiceAccount, name: gpufleet-auditor, namespace: default}
