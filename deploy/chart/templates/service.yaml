apiVersion: v1
kind: Service
metadata:
  name: dibs
  {{- include "dibs.metadata" . | nindent 2 }}
spec:
  type: ClusterIP
  selector:
    {{ include "dibs.selector" . }}
  ports:
    - name: http
      port: 9080
      targetPort: http
---
# Bind this to people who may see the dashboard and use `dibs queues`, `apps` and `why`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dibs-viewer
  {{- include "dibs.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["dibs:http", "http:dibs:http", "dibs:9080"]
    verbs: [get]
