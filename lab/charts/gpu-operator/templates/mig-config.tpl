apiVersion: v1
kind: ConfigMap
metadata:
  name: default-mig-parted-config
  namespace: {{ .Release.Namespace }}
data:
  config.yaml: |
    version: v1
    mig-configs:
      all-disabled: [{devices: all, mig-enabled: false}]
      all-enabled: [{devices: all, mig-enabled: true, mig-devices: {}}]
      all-balanced: [{devices: all, mig-enabled: true, mig-devices: {1g.10gb: 2, 2g.20gb: 1, 3g.40gb: 1}}]
      {{- range $profile, $count := dict "1g.10gb" 7 "1g.20gb" 4 "2g.20gb" 3 "3g.40gb" 2 "4g.40gb" 1 "7g.80gb" 1 }}
      all-{{ $profile }}: [{devices: all, mig-enabled: true, mig-devices: { {{- $profile }}: {{ $count }}}}]
      {{- end }}
