# Nodes for `dibs sandbox --nodes 0`, which runs pods on any Node object. Not for a real cluster. See queues.yaml.
apiVersion: v1
kind: List
items:
  - &cpu
    apiVersion: v1
    kind: Node
    metadata: {name: cpu-1, labels: &cpu-labels {node.kubernetes.io/instance-type: general}}
    status:
      capacity: {cpu: "32", memory: 128Gi, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - {<<: *cpu, metadata: {name: cpu-2, labels: *cpu-labels}}
  - &a100
    apiVersion: v1
    kind: Node
    metadata: {name: a100-1, labels: &a100-labels {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}}
    spec:
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    status:
      capacity: {nvidia.com/gpu: "8", cpu: "96", memory: 1Ti, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - {<<: *a100, metadata: {name: a100-2, labels: *a100-labels}}
  - {<<: *a100, metadata: {name: a100-3, labels: *a100-labels}}
  - {<<: *a100, metadata: {name: a100-4, labels: *a100-labels}}
  - &h100
    apiVersion: v1
    kind: Node
    metadata: {name: h100-1, labels: &h100-labels {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
    spec:
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    status:
      capacity: {nvidia.com/gpu: "8", cpu: "96", memory: 1Ti, pods: "110"}
      conditions: [{type: Ready, status: "True"}]
  - {<<: *h100, metadata: {name: h100-2, labels: *h100-labels}}
