{{/* What the scheduler's pods and the webhook's have in common. */}}
{{- define "dibs.podFields" -}}
# The Service's variables would begin with DIBS_, like the options.
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- include "dibs.strings" . | nindent 2 }}
{{- end }}
{{- range .Values.tolerations }}
{{- if hasKey . "value" }}{{ $_ := set . "value" (include "dibs.text" .value) }}{{ end }}
{{- end }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "tolerations" }}
{{- with get $.Values $key }}
{{- dict $key . | toYaml | nindent 0 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "dibs.containerFields" -}}
image: {{ printf "%s:%s" .Values.image.repository (include "dibs.text" .Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}
