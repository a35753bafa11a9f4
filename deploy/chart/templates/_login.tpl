{{/* `helm upgrade --reuse-values` leaves out a value that the last release did not have. */}}
{{- define "dibs.auth" -}}
{{ (.Values.http).auth | default "key" }}
{{- end }}

{{/* The rules by which a person reads from dibs. */}}
{{- define "dibs.viewing" -}}
- apiGroups: [""]
  resources: [services/proxy]
  resourceNames: ["dibs:http", "http:dibs:http", "dibs:9080"]
  verbs: [get]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [dibs-login]
  verbs: [get]
{{- end }}
