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
# Bind this to people who may use `dibs dashboard`, `queues`, `apps` and `why`. They see every tenant's work.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dibs-viewer
  {{- include "dibs.metadata" . | nindent 2 }}
rules:
  {{- include "dibs.viewing" . | nindent 2 }}
