# A day on the nodes of nodes.yaml. See queues.yaml.
nodes:
  - count: 2
    labels: {node.kubernetes.io/instance-type: general}
    resources: {cpu: 32, memory: 128Gi}
  - count: 4
    labels: &a100 {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
    taints: ["nvidia.com/gpu:NoSchedule"]
    resources: {nvidia.com/gpu: 8, cpu: 96, memory: 1Ti}
  - count: 2
    labels: &h100 {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
    taints: ["nvidia.com/gpu:NoSchedule"]
    resources: {nvidia.com/gpu: 8, cpu: 96, memory: 1Ti}

jobs:
  # One replica serves all day.
  - name: chat
    queue: inference
    resources: &two-gpus {nvidia.com/gpu: 2, cpu: 16, memory: 128Gi}
    tolerations: &gpu-nodes [{key: nvidia.com/gpu, operator: Exists}]
    duration: 24h
    deadline: 24h

  # Three more come for office hours, and take back what the teams have borrowed.
  - name: chat-peak
    queue: inference
    submit: 9h
    count: 3
    every: 10m
    resources: *two-gpus
    tolerations: *gpu-nodes
    duration: 8h
    deadline: 8h

  - name: pretrain
    queue: language
    count: 2
    every: 12h
    pods: 2
    resources: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}
    nodeSelector: *h100
    tolerations: *gpu-nodes
    duration: 9h
    deadline: 10h

  # Any model will do. There are more of them than vision's guarantee holds.
  - name: sweep
    queue: vision
    count: 24
    every: 30m
    resources: &four-gpus {nvidia.com/gpu: 4, cpu: 32, memory: 256Gi}
    tolerations: *gpu-nodes
    duration: 3h30m

  - name: transcribe
    queue: speech
    submit: 1h
    count: 4
    every: 5h
    pods: 2
    resources: *four-gpus
    nodeSelector: *a100
    tolerations: *gpu-nodes
    duration: 4h
    deadline: 5h

  - name: resample
    queue: speech
    count: 8
    every: 3h
    pods: 2
    resources: {cpu: 16, memory: 64Gi}
    duration: 90m
