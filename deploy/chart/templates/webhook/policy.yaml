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
    - name: programs
      expression: |-
        {{- include "dibs.webhook.programs" "variables.templates" | nindent 8 }}
    - name: programsBefore
      expression: |-
        {{- include "dibs.webhook.programs" "variables.before" | nindent 8 }}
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
        || variables.templates.all(now, now.?{{ $stamp }}.orValue(variables.own) == variables.own)
        {{- range .Values.webhook.delegates }}
        || request.userInfo.username == {{ quote . }}
        {{- end }}
        || oldObject != null && variables.programs.all(now, now.stamp == '' || now.stamp == variables.own
        || now in variables.programsBefore
        || variables.programsBefore.exists(was, was.stamp == now.stamp && (!variables.managed
        || size(was.containers) == size(now.containers) && now.containers.all(new, was.containers.exists(old,
        old.runs == new.runs
        && sets.equivalent(old.requests, new.requests) && sets.equivalent(old.limits, new.limits))))))
        || variables.handedDown
      messageExpression: >-
        'the annotation yunikorn.apache.org/user.info must name the sender, ' + request.userInfo.username
        + '; remove it' + (oldObject != null && variables.managed ? ', or try again when dibs-webhook is up' : '')
        + (request.userInfo.username.startsWith('system:serviceaccount:')
        ? ', or add the sender to webhook.delegates in the chart of dibs' : '')
      reason: Forbidden
    # A pod with a node passes every scheduler. A kubelet only reports such pods, which it runs anyway.
    - expression: >-
        !variables.managed || request.namespace == {{ quote .Release.Namespace }}
        || variables.templates.all(now, now.?spec.nodeName.orValue('') == '')
        || variables.before.exists(was, was.?spec.nodeName.orValue('') != '')
        || request.userInfo.username.startsWith('system:node:')
      message: >-
        spec.nodeName would pass the quotas of dibs in this namespace;
        use the nodeSelector kubernetes.io/hostname instead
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
