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
      - {apiGroups: [""], resources: [configmaps], resourceNames: [gpufleet, gpufleet-objects], verbs: [get]}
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
      - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims], verbs: [list]}

  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: gpufleet-auditor}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-auditor}
    subjects:
      - {kind: ServiceAccount, name: gpufleet-auditor, namespace: default}
