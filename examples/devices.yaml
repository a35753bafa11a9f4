# A gang whose four pods claim two H100 each. On the sandbox: dibs sandbox --gpus 4
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-h100
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
            selectors:
              - cel:
                  expression: device.attributes['gpu.nvidia.com'].architecture == 'Hopper'
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 4
  completions: 4
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      annotations:
        dibs/min-member: "4"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: two-h100
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            claims:
              - name: gpus
