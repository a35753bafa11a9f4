"""`dibs check` on fields of the wrong type."""

POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: a
  labels:
    good: text
    version: 2
spec:
  schedulerName: dibs
  priority: high
  hostNetwork: [yes]
  volumes: none
  containers:
  - name: fine
    resources: {requests: {cpu: 1, memory: 1.5e+9}}
  - name: other
    resources:
      limits:
        cpu: {value: 1}
"""


def test_each_is_named_at_its_own_line(check):
    status, lines = check(pod=POD)
    assert status == 1
    assert [line for line in lines if ": error: " in line] == [
        "pod.yaml:7: error: the value of 'version' must be text; put it in quotes",
        "pod.yaml:10: error: the value of 'priority' must be a whole number",
        "pod.yaml:11: error: the value of 'hostNetwork' must be true or false",
        "pod.yaml:12: error: expected a list in 'volumes'",
        "pod.yaml:19: error: the value of 'cpu' must be a quantity, such as 2, 500m or 1.5Gi",
    ]
