# A gang that declares 512Mi for each member, while its pods request 768Mi.
#
# By default dibs leaves such pods Pending, holds nothing for them, and says what differs:
#
#   kubectl apply -f examples/mismatch.yaml
#   kubectl events --types=Warning
#
# To run it as it is, set `dibs.gang.mismatch: adjust` in queues.yaml. Or correct the declaration on the pods:
#
#   kubectl annotate pods -l job-name=mismatch --overwrite \
#     yunikorn.apache.org/task-groups='[{"name": "workers", "minMember": 2, "minResource": {"memory": "768Mi"}}]'
apiVersion: batch/v1
kind: Job
metadata:
  name: mismatch
spec:
  parallelism: 2
  completions: 2
  # An eviction is not the job's fault, so it does not count as a failure.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      annotations:
        yunikorn.apache.org/task-group-name: workers
        yunikorn.apache.org/task-groups: |
          [{"name": "workers", "minMember": 2, "minResource": {"memory": "512Mi"}}]
    spec:
      schedulerName: dibs
      restartPolicy: Never
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "3"]
          resources:
            requests: {memory: 768Mi}
