{{- if (.Values.webhook).enabled }}
{{- $host := printf "dibs-webhook.%s.svc" .Release.Namespace }}
{{- $secret := include "dibs.webhook.secret" . }}
{{- $metadata := dict "name" "dibs" "labels" (include "dibs.webhook.selector" . | fromYaml) }}
{{- $ca := "" }}
{{- if .Values.webhook.certManager }}
{{- $_ := set $metadata "annotations" (dict "cert-manager.io/inject-ca-from" (printf "%s/dibs-webhook" .Release.Namespace)) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: dibs-webhook-root
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
# An authority of its own, so that the API server trusts the old certificate and the new during a renewal.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: dibs-webhook-ca
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: dibs-webhook-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  secretName: dibs-webhook-ca
  issuerRef: {kind: Issuer, name: dibs-webhook-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: dibs-webhook
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
spec:
  ca: {secretName: dibs-webhook-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: dibs-webhook
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
spec:
  dnsNames: [{{ quote $host }}]
  secretName: {{ $secret }}
  issuerRef: {kind: Issuer, name: dibs-webhook}
{{- else }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $secret).data | default dict }}
{{- if not (and (get $data "ca.crt") (get $data "tls.crt") (get $data "tls.key")) }}
{{- $authority := genCA "dibs-webhook-ca" 3650 }}
{{- $pair := genSignedCert "dibs-webhook" nil (list $host) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
{{- $ca = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret }}
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{- toYaml $metadata | nindent 2 }}
webhooks:
  - name: workloads.dibs-webhook.svc
    clientConfig:
      service: {name: dibs-webhook, namespace: {{ quote .Release.Namespace }}, path: /mutate}
      {{- with $ca }}
      caBundle: {{ . }}
      {{- end }}
    namespaceSelector:
      matchLabels: {dibs/managed: "true"}
      # Nothing would place the first replica of dibs.
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote .Release.Namespace }}]}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
      {{- include "dibs.webhook.ownerRules" . | trim | nindent 6 }}
    # What controllers make needs nothing but a scheduler, so placeholders and the like never wait for the webhook.
    matchConditions:
      - name: may-change
        expression: >-
          !has(object.metadata.ownerReferences) || size(object.metadata.ownerReferences) == 0
          || !request.userInfo.username.startsWith('system:')
          || request.kind.kind == 'Pod' && object.?spec.schedulerName.orValue('') == 'default-scheduler'
          || request.kind.kind == 'Job' && oldObject == null && !object.?spec.podFailurePolicy.hasValue()
          || oldObject == null && object.metadata.?annotations[?'cronjob.kubernetes.io/instantiate'].hasValue()
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- toYaml $metadata | nindent 2 }}
webhooks:
  - name: queues.dibs-webhook.svc
    clientConfig:
      service: {name: dibs-webhook, namespace: {{ quote .Release.Namespace }}, path: /validate}
      {{- with $ca }}
      caBundle: {{ . }}
      {{- end }}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: queue-file
        expression: request.?name.orValue('') == 'dibs'
    failurePolicy: Ignore
    timeoutSeconds: 25
    sideEffects: None
    admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{- merge (dict "name" "dibs-resizes") $metadata | toYaml | nindent 2 }}
webhooks:
  - name: resizes.dibs-webhook.svc
    clientConfig:
      service: {name: dibs-webhook, namespace: {{ quote .Release.Namespace }}, path: /resize}
      {{- with $ca }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/resize]
        operations: [UPDATE]
    matchConditions:
      - name: for-dibs
        expression: object.spec.schedulerName in {{ toJson .Values.schedulerNames }}
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: None
    admissionReviewVersions: [v1]
{{- end }}
