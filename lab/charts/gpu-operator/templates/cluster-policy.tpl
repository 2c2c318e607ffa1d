{{- $spec := pick .Values "operator" "daemonsets" "driver" "mig" "migManager" "devicePlugin" "dcgmExporter" "toolkit" "gfd" "dcgm" "nodeStatusExporter" | deepCopy }}
{{- with $spec.driver.upgradePolicy }}
{{- $_ := set . "podDeletion" .gpuPodDeletion }}
{{- $_ := unset . "gpuPodDeletion" }}
{{- end }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels:
    app.kubernetes.io/name: {{ .Chart.Name }}
    app.kubernetes.io/instance: {{ .Release.Name }}
    app.kubernetes.io/version: {{ .Chart.AppVersion }}
    helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
spec: {{- toYaml $spec | nindent 2 }}
