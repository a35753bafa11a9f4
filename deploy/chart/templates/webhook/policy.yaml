{{- if (.Values.webhook).enabled }}
{{- $stamp := "metadata.annotations[?'yunikorn.apache.org/user.info']" }}
{{- $owners := list }}
{{- range $group, $kinds := include "dibs.webhook.owners" . | fromYaml }}
{{- range $kinds }}{{ $owners = append $owners (printf "%s/%s" (default "v1" $group) .) }}{{ end }}
{{- end }}
# The API server runs this itself, so it holds while the webhook is down.
# It covers every namespace, since dibs trusts the annotation in all of them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: dibs-user
  labels:
    {{ include "dibs.webhook.selector" . }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE, UPDATE]
      {{- include "dibs.webhook.ownerRules" . | trim | nindent 6 }}
  variables:
    - name: templates
      expression: |-
        {{- include "dibs.webhook.templates" "object" | nindent 8 }}
    - name: before
      expression: |-
        {{- include "dibs.webhook.templates" "oldObject" | nindent 8 }}
    - name: own
      expression: >-
        '{"user":' + strings.quote(request.userInfo.username) + ',"groups":['
        + request.userInfo.?groups.orValue([]).map(group, strings.quote(group)).join(',') + ']}'
    - name: managed
      expression: namespaceObject.?metadata.labels[?'dibs/managed'].orValue('') == 'true'
    # Whoever can create it in kube-system can be any controller anyway. The owner must be one that is guarded
    # here, or its operator would hand down whatever it was told. A LeaderWorkerSet's workers belong to a pod.
    - name: handedDown
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && (
        owner.apiVersion.split('/')[0] + '/' + owner.kind in {{ toJson $owners }}
        || owner.kind == 'Pod' && request.kind.kind == 'StatefulSet'))
        && authorizer.group(request.resource.group).resource(request.resource.resource)
        .namespace('kube-system').check('create').allowed()
  validations:
    - expression: >-
        request.kind.kind != 'Pod' || oldObject == null
        || dyn(object).?{{ $stamp }} == dyn(oldObject).?{{ $stamp }}
      message: the annotation yunikorn.apache.org/user.info of a pod cannot be changed
      reason: Forbidden
    - expression: >-
        request.kind.kind == 'Pod' && oldObject != null
        || variables.templates.all(now, !now.?{{ $stamp }}.hasValue()
        || now.?{{ $stamp }}.value() == variables.own
        || variables.before.exists(was, was.?{{ $stamp }} == now.?{{ $stamp }} && (!variables.managed
        || was.?spec.containers == now.?spec.containers
        && was.?spec.initContainers.orValue([]) == now.?spec.initContainers.orValue([]))))
        {{- range .Values.webhook.delegates }}
        || request.userInfo.username == {{ quote . }}
        {{- end }}
        || variables.handedDown
      messageExpression: >-
        'the annotation yunikorn.apache.org/user.info must name the sender, ' + request.userInfo.username
        + (request.userInfo.username.startsWith('system:serviceaccount:')
        ? '; remove it, or add the sender to webhook.delegates in the chart of dibs' : '; remove it')
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: dibs-user
  labels:
    {{ include "dibs.webhook.selector" . }}
spec:
  policyName: dibs-user
  validationActions: [Deny]
{{- end }}
