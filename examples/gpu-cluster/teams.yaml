# The teams take every GPU. See queues.yaml.
# Language takes all 16 H100s: its own 8, and 8 that nobody is guaranteed.
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  parallelism: 2
  completions: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        yunikorn.apache.org/queue: root.language
      annotations:
        dibs/min-member: "2"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "64", memory: 512Gi}
            limits: {nvidia.com/gpu: "8"}
---
# Vision takes its 16 A100s, and borrows the 8 that inference has left idle. Each pod is evicted by itself.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  parallelism: 3
  completions: 3
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        yunikorn.apache.org/queue: root.vision
    spec:
      schedulerName: dibs
      restartPolicy: Never
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "64", memory: 512Gi}
            limits: {nvidia.com/gpu: "8"}
---
# Any GPU will do for speech, but its queue may have no H100.
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
spec:
  parallelism: 2
  completions: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        yunikorn.apache.org/queue: root.speech
      annotations:
        dibs/min-member: "2"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "32", memory: 256Gi}
            limits: {nvidia.com/gpu: "4"}
---
# It does not tolerate the GPU nodes' taint, so it runs in the CPU pool.
apiVersion: batch/v1
kind: Job
metadata:
  name: resample
spec:
  parallelism: 2
  completions: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels:
        yunikorn.apache.org/queue: root.speech
      annotations:
        dibs/min-member: "2"
    spec:
      schedulerName: dibs
      restartPolicy: Never
      containers:
        - name: work
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            requests: {cpu: "16", memory: 64Gi}
