{{- define "dibs.webhook.selector" -}}
app.kubernetes.io/name: dibs-webhook
{{- end }}

{{- define "dibs.webhook.metadata" -}}
namespace: {{ quote .Release.Namespace }}
labels:
  {{ include "dibs.webhook.selector" . }}
{{- end }}

{{/* Each way has its own, since neither Helm nor cert-manager takes over the other's. */}}
{{- define "dibs.webhook.secret" -}}
dibs-webhook-{{ if .Values.webhook.certManager }}issued{{ else }}tls{{ end }}
{{- end }}

{{/* The owners whose templates are stamped and guarded, by API group. dibs.webhook.templates must reach them all. */}}
{{- define "dibs.webhook.owners" -}}
"": [ReplicationController]
apps: [DaemonSet, Deployment, ReplicaSet, StatefulSet]
batch: [CronJob, Job]
jobset.x-k8s.io: [JobSet]
kubeflow.org: [JAXJob, MPIJob, PaddleJob, PyTorchJob, TFJob, XGBoostJob]
leaderworkerset.x-k8s.io: [LeaderWorkerSet]
ray.io: [RayCluster, RayJob, RayService]
{{- end }}

{{- define "dibs.webhook.ownerRules" -}}
{{- range $group, $kinds := include "dibs.webhook.owners" . | fromYaml }}
- apiGroups: [{{ quote $group }}]
  apiVersions: ["*"]
  resources: [{{ join "s, " $kinds | lower }}s]
  operations: [CREATE, UPDATE]
{{- end }}
{{- end }}

{{/* CEL: the pod templates of the object with this name. A pod is its own. */}}
{{- define "dibs.webhook.templates" -}}
{{ . }} == null ? [] : request.kind.kind == 'Pod' ? [dyn({{ . }})] :
[?dyn({{ . }}).?spec].map(s,
  [?s.?template, ?s.?jobTemplate.spec.template, ?s.?submitterPodTemplate,
   ?s.?leaderWorkerTemplate.leaderTemplate, ?s.?leaderWorkerTemplate.workerTemplate]
  + s.?replicatedJobs.orValue([]).map(job, job.?template.spec.template.orValue({}))
  + [s.?pytorchReplicaSpecs.or(s.?tfReplicaSpecs).or(s.?mpiReplicaSpecs)
      .or(s.?jaxReplicaSpecs).or(s.?xgbReplicaSpecs).or(s.?paddleReplicaSpecs).orValue({})].map(roles,
      roles.map(role, roles[role].?template.orValue({})))[0]
  + [s.?rayClusterSpec.or(s.?rayClusterConfig).orValue(s)].map(ray,
      [?ray.?headGroupSpec.template]
      + ray.?workerGroupSpecs.orValue([]).map(group, group.?template.orValue({})))[0]
)[?0].orValue([])
{{- end }}

{{/*
CEL: for each of these templates, its stamp and what its containers run, however an operator may respell them.
It must find alike whatever the webhook does, or the stamp that the webhook keeps would be refused.
*/}}
{{- define "dibs.webhook.programs" -}}
{{ . }}.map(t, {
  'stamp': dyn(t.?metadata.annotations[?'yunikorn.apache.org/user.info'].orValue('')),
  'containers': dyn((t.?spec.containers.orValue([]) + t.?spec.initContainers.orValue([])).map(c, {
    'runs': dyn([
      dyn(c.?name.orValue('')), dyn(c.?image.orValue('')),
      {{- range list "command" "args" "lifecycle.postStart.exec.command" "lifecycle.preStop.exec.command"
        "startupProbe.exec.command" "livenessProbe.exec.command" "readinessProbe.exec.command" }}
      dyn(c.?{{ . }}.orValue([])),
      {{- end }}
      dyn(c.?env.orValue([]).map(e, [dyn(e.?name.orValue('')), dyn(e.?value.orValue(''))]))]),
    {{- range $index, $field := list "requests" "limits" }}{{ if $index }},{{ end }}
    '{{ $field }}': dyn([c.?resources.{{ $field }}.orValue({})].map(amounts, amounts.map(name,
      isQuantity(string(amounts[name])), [dyn(name), dyn(quantity(string(amounts[name])))]))[0])
    {{- end }}}))})
{{- end }}
