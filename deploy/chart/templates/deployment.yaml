apiVersion: apps/v1
kind: Deployment
metadata:
  name: dibs
  {{- include "dibs.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{ include "dibs.selector" . }}
  template:
    metadata:
      labels:
        {{ include "dibs.selector" . }}
      {{- with .Values.podAnnotations }}
      annotations: {{- include "dibs.strings" . | nindent 8 }}
      {{- end }}
    spec:
      # Not dibs: nothing would place the first replica.
      schedulerName: default-scheduler
      serviceAccountName: dibs
      {{- include "dibs.podFields" . | nindent 6 }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{ include "dibs.selector" . }}
      containers:
        - name: dibs
          {{- include "dibs.containerFields" . | nindent 10 }}
          args:
            - run
            - --leader-elect
            - --listen=:9080
            - --queues=/etc/dibs/queues.yaml
            {{- if eq (include "dibs.auth" .) "none" }}
            - --auth=none
            {{- end }}
            {{- if ne (join "," .Values.schedulerNames) "dibs" }}
            {{- range .Values.schedulerNames }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- end }}
            {{- with .Values.placeholderImage }}
            - {{ printf "--placeholder-image=%s" . | quote }}
            {{- end }}
            {{- if or .Values.trustUserAnnotation (.Values.webhook).enabled }}
            - --trust-user-annotation
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: http
              containerPort: 9080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            # The whole directory: a subPath mount is never updated.
            - name: queues
              mountPath: /etc/dibs
              readOnly: true
      volumes:
        - name: queues
          configMap:
            name: dibs
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dibs
  {{- include "dibs.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{ include "dibs.selector" . }}
