# Half a day of two teams on four nodes. docs/reference/simulate.md describes every key.
#
#   dibs simulate examples/scenario.yaml
#   dibs simulate examples/scenario.yaml --queues queues.yaml --html report.html
nodes:
  - count: 4
    resources: {cpu: 8, memory: 32Gi}

jobs:
  # One each four hours, on three of the four nodes.
  - name: train
    queue: team-a
    user: research
    count: 3
    every: 4h
    pods: 3
    resources: {cpu: 8, memory: 24Gi}
    duration: 2h30m
    deadline: 3h

  # It needs the whole cluster, and is promised a start.
  - name: benchmark
    queue: team-a
    user: research
    submit: 30m
    pods: 4
    resources: {cpu: 8, memory: 16Gi}
    duration: 45m
    deadline: 1h

  # Short enough to run in the room that is earmarked for the benchmark.
  - name: report
    queue: team-b
    user: analytics
    count: 12
    every: 50m
    resources: {cpu: 4, memory: 8Gi}
    duration: 15m
    deadline: 20m

  # A driver whose workers come later: placeholders keep their room. It has no deadline, so dibs guesses.
  - name: etl
    queue: spark-and-ray
    user: analytics
    submit: 5h
    count: 2
    every: 3h
    pods: 6
    workersAfter: 1m
    resources: {cpu: 2, memory: 8Gi}
    duration: 1h
