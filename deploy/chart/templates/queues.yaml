apiVersion: v1
kind: ConfigMap
metadata:
  name: dibs
  {{- include "dibs.metadata" . | nindent 2 }}
data:
  {{- /* The last newline tells a reload that the file is whole. */}}
  queues.yaml: {{ printf "%s\n" (.Values.queues | replace "\r\n" "\n" | trimSuffix "\n") | toYaml | indent 2 | trim }}
