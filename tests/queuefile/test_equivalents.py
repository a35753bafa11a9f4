from fractions import Fraction

import pytest

from dibs_core.records import Checkpoint
from dibs_shim.objects.checkpoints import checkpoint_patch, read_checkpoint
from dibs_shim.objects.models.pods import Condition
from dibs_shim.queuefile import QueueFileError, parse

GPU = "nvidia.com/gpu"


def read(equivalents="{}", most="1"):
    queues = f"[{{name: root, submitacl: '*', queues: [{{name: a, resources: {{max: {{{GPU}: {most}}}}}}}]}}]"
    return parse(
        f"partitions: [{{name: default, equivalents: {equivalents}, queues: {queues}}}]", "queues.yaml"
    )


@pytest.mark.parametrize(
    ("text", "amount"), [("0.1", Fraction(1, 10)), ("250m", 0.25), ("3/7", Fraction(3, 7))]
)
def test_parts_of_a_device_are_exact(text, amount):
    config = read(f"{{amd.com/gpu: {{{GPU}: {text}}}}}", most=text).config
    assert config.equivalents.table == {"amd.com/gpu": {GPU: amount}}
    assert config.queues["root.a"].max == {GPU: amount}
    checkpoint = Checkpoint("root.a", tuple(config.queues["root.a"].max.items()))
    assert read_checkpoint([Condition(**checkpoint_patch(checkpoint))]) == checkpoint


@pytest.mark.parametrize(
    ("equivalents", "cause"),
    [
        ("{a.com/b: {cpu: 1}}", "between devices"),
        ("{a.com/b@x: {a.com/c: 1}}", "between devices"),
        ("{a.com/b: {a.com/b: 1}}", "itself"),
        ("{a.com/b: {a.com/c: 1/0}}", "not a quantity"),
        ("{a.com/b: {a.com/c: -1}}", "negative"),
        ("{a.com/b: 1}", "mapping"),
    ],
)
def test_mistakes_name_their_cause(equivalents, cause):
    with pytest.raises(QueueFileError, match=cause):
        read(equivalents)
