"""What happened. Pods are known from the watch alone, never from the reply to a write."""

from collections.abc import Hashable, Mapping

from dibs_core.config import Config
from dibs_core.controls import Control
from dibs_core.records import Fate, GroupSpec, NamespaceSpec, NodeSpec, Pod, Workload, record


@record
class NodeChanged:
    node: NodeSpec


@record
class NodeGone:
    name: str


@record
class PodChanged:
    """A pod appeared, changed or finished. Gated pods and other schedulers' unbound pods are not told."""

    pod: Pod


@record
class PodGone:
    uid: str


@record
class NomineeChanged:
    """Another scheduler's unbound pod, as if on the node that it is nominated to. None takes it back."""

    uid: str
    pod: Pod | None


@record
class WorkloadChanged:
    """It holds, with or without pods, until it is replaced. None takes it back."""

    namespace: str
    application: str
    workload: Workload | None


@record
class OwnerEnded:
    """The only owner of an application's pods has succeeded or failed. No decision rests on it."""

    namespace: str
    application: str
    fate: Fate
    cause: str


@record
class NamespaceChanged:
    namespace: NamespaceSpec


@record
class NamespaceGone:
    name: str


@record
class NamespaceQuotaChanged:
    """What the namespace's ResourceQuotas still let be created, under the names of `Rules.quota_costs`."""

    namespace: str
    left: Mapping[str, int]


@record
class RulesChanged:
    """Something that only the stateful rules know has changed: a claim, a volume, a CSINode."""

    templates: bool = False
    """Whether missing members may come to other devices than before."""


@record
class ConfigReplaced:
    config: Config


@record
class ControlsChanged:
    """All the holds and boosts that there are."""

    controls: tuple[Control, ...] = ()


@record
class Prepared:
    """The answer to `Prepare`: the pod can be bound to that node."""

    uid: str
    node: str


@record
class BindFailed:
    """A `Bind` or `Prepare` has definitely failed, and the pod is not bound."""

    uid: str
    node: str
    message: str


@record
class PlaceholderRefused:
    """The server refused to create a placeholder."""

    namespace: str
    application: str
    message: str


@record
class Previewed:
    """The answer to `Preview`: the selector that the server gives to the group's placeholders."""

    namespace: str
    application: str
    group: GroupSpec
    selector: Hashable


@record
class EvictionRefused:
    """An `Evict` was refused for the first few pods of `spared`, and left all of these running."""

    spared: tuple[str, ...]
    refusals: tuple[str, ...]
    """What the server said of each of those. It may name the pod, so it is not for the others."""


Fact = (
    NodeChanged
    | NodeGone
    | PodChanged
    | PodGone
    | NomineeChanged
    | WorkloadChanged
    | OwnerEnded
    | NamespaceChanged
    | NamespaceGone
    | NamespaceQuotaChanged
    | RulesChanged
    | ConfigReplaced
    | ControlsChanged
    | Prepared
    | BindFailed
    | PlaceholderRefused
    | Previewed
    | EvictionRefused
)
