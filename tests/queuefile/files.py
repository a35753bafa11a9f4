"""Small queue files for tests."""

from pathlib import Path

import pytest

from dibs_shim.queuefile import QueueFileError, parse

REPO = Path(__file__).parents[2]
YUNIKORN = REPO.parent / "shared" / "yunikorn-configs"

SAMPLE = """\
partitions:
  - name: default
    placementrules:
      - name: provided
        create: true
    queues:
      - name: root
        submitacl: '*'
        queues:
          - name: a
            maxapplications: 10
            resources:
              max:
                vcore: 4
                memory: 10Gi
          - name: b
            maxapplications: 10
            resources:
              max:
                vcore: 4
                memory: 10Gi
"""


def tree(*queues, root="", partition=""):
    """The partition's extra keys are on line 2, root's on line 3, and its children on lines 4, 5..."""
    children = "".join(f"    {{{queue}}},\n" for queue in queues)
    partition, root = (keys and f"{keys}," for keys in (partition, root))
    return (
        f"partitions:\n- {{{partition}\n"
        f"  queues: [{{name: root, submitacl: '*', {root} queues: [\n{children}  ]}}]}}\n"
    )


def in_configmap(text, name="dibs"):
    """The text begins on line 7."""
    body = "".join(f"    {line}" for line in text.splitlines(keepends=True))
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  queues.yaml: |\n{body}"


def read(text, **options):
    return parse(text.encode() if isinstance(text, str) else text, "q.yaml", **options)


def refusal(text, **options):
    with pytest.raises(QueueFileError) as caught:
        read(text, **options)
    return str(caught.value)
