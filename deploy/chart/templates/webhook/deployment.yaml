{{- /* `helm upgrade --reuse-values` leaves out the values that the last release did not have. */}}
{{- if (.Values.webhook).enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dibs-webhook
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
---
# Its only right: to ask dibs whether a resize would pass a quota.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dibs-webhook
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dibs-viewer}
subjects:
  - {kind: ServiceAccount, name: dibs-webhook, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dibs-webhook
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
spec:
  replicas: {{ dig "replicas" 2 .Values.webhook | int }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{ include "dibs.webhook.selector" . }}
  template:
    metadata:
      labels:
        {{ include "dibs.webhook.selector" . }}
      {{- with .Values.podAnnotations }}
      annotations: {{- include "dibs.strings" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: dibs-webhook
      {{- include "dibs.podFields" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{ include "dibs.webhook.selector" . }}
      containers:
        - name: webhook
          {{- include "dibs.containerFields" . | nindent 10 }}
          args:
            - webhook
            - --listen=:9443
            - --tls-dir=/etc/dibs-tls
            - --server=http://dibs.{{ .Release.Namespace }}.svc:9080
            - --scheduler-name={{ first .Values.schedulerNames }}
            {{- range .Values.webhook.delegates }}
            - {{ printf "--delegate=%s" . | quote }}
            {{- end }}
          ports:
            - name: https
              containerPort: 9443
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
          # Until the Service has dropped it, a call that failed would let a pod past every quota.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - name: tls
              mountPath: /etc/dibs-tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: {{ include "dibs.webhook.secret" . }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dibs-webhook
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{ include "dibs.webhook.selector" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: dibs-webhook
  {{- include "dibs.webhook.metadata" . | nindent 2 }}
spec:
  selector:
    {{ include "dibs.webhook.selector" . }}
  ports:
    - name: https
      port: 443
      targetPort: https
{{- end }}
