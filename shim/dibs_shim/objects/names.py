"""The labels and annotations that dibs reads and writes."""

_YUNIKORN = "yunikorn.apache.org/"

APP_ID = _YUNIKORN + "app-id"
LEGACY_APP_ID = "applicationId"
SPARK_APP_ID = "spark-app-selector"
QUEUE = _YUNIKORN + "queue"
LEGACY_QUEUE = "queue"
USER_INFO = _YUNIKORN + "user.info"
TASK_GROUPS = _YUNIKORN + "task-groups"
TASK_GROUP_NAME = _YUNIKORN + "task-group-name"
SCHEDULING_PARAMETERS = _YUNIKORN + "schedulingPolicyParameters"
ALLOW_PREEMPTION = _YUNIKORN + "allow-preemption"

PARENT_QUEUE = _YUNIKORN + "parentqueue"
NAMESPACE_QUOTA = _YUNIKORN + "namespace.quota"
NAMESPACE_MAX_CPU = _YUNIKORN + "namespace.max.cpu"
NAMESPACE_MAX_MEMORY = _YUNIKORN + "namespace.max.memory"
NAMESPACE_GUARANTEED = _YUNIKORN + "namespace.guaranteed"
NAMESPACE_MAX_APPS = _YUNIKORN + "namespace.maxApps"

YUNIKORN_PLACEHOLDER_ANNOTATIONS = ("internal.yunikorn.apache.org/placeholder", _YUNIKORN + "placeholder")
YUNIKORN_PLACEHOLDER_LABEL = "placeholder"

MIN_MEMBER = "dibs/min-member"
TOPOLOGY = "dibs/topology"
PREFERRED_TOPOLOGY = "dibs/preferred-topology"
SLICE_TOPOLOGY = "dibs/slice-topology"
SLICE_SIZE = "dibs/slice-size"
MAINTENANCE = "dibs/maintenance"
CLASS = "dibs/class"
SETTINGS = (MIN_MEMBER, TOPOLOGY, PREFERRED_TOPOLOGY, SLICE_TOPOLOGY, SLICE_SIZE, CLASS)
ADMITTED_AT = "dibs/admitted-at"
ADMITTED_TO = "dibs/queue"
RECEIPT = "dibs/receipt"
PLACEHOLDER = "dibs/placeholder"
GANG = "dibs/gang"
GROUP = "dibs/group"
SLOT = "dibs/slot"
WRITTEN = (ADMITTED_AT, ADMITTED_TO, RECEIPT, SLOT)
"""The annotations that dibs itself puts on pods."""
CHECKPOINT = "dibs/Checkpoint"
"""The type of a pod condition."""

PROTECTIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}
"""The annotations by which a pod keeps autoscalers from removing its node."""

JOBSET_NAME = "jobset.sigs.k8s.io/jobset-name"
JOBSET_UID = "jobset.sigs.k8s.io/jobset-uid"

PLUGINS_GROUP = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUPS = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_COUNT = "kueue.x-k8s.io/pod-group-total-count"
POD_GROUPS = (
    PLUGINS_GROUP,
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    *VOLCANO_GROUPS,
    "pod-group-name",
)
"""How a pod names a PodGroup of the coscheduling plugin, Volcano or KAI."""

_SHARE = "Ask for a share of a GPU by a resource claim"
_DOMAIN = f"Use the annotation {TOPOLOGY} on the pods"
UNHONOURED = {
    "gpu-fraction": _SHARE,
    "gpu-fraction-num-devices": _SHARE,
    "gpu-memory": _SHARE,
    "kai.scheduler/topology-required-placement": _DOMAIN,
    "kai.scheduler/topology-preferred-placement": f"Use the annotation {PREFERRED_TOPOLOGY} on the pods",
    "kai.scheduler/preemptibility": f"Use the annotation {ALLOW_PREEMPTION} on the pods",
    "scheduling.volcano.sh/group-min-member": f"Use the annotation {MIN_MEMBER} on the pods",
    "volcano.sh/network-topology-mode": _DOMAIN,
    "volcano.sh/network-topology-highest-tier": _DOMAIN,
    "volcano.sh/preemptable": f"Use the annotation {ALLOW_PREEMPTION} on the pods",
}
"""The annotations and labels of KAI and Volcano that would change a pod's fate there, each with advice."""

VOLCANO = "volcano"
"""The scheduler name."""
VOLCANO_QUEUES = ("scheduling.volcano.sh/queue-name", "volcano.sh/queue-name")
VOLCANO_DEFAULT_QUEUE = "default"
"""Volcano fills it in, so it is no one's request."""
FOREIGN_QUEUES = (
    *VOLCANO_QUEUES,
    "kueue.x-k8s.io/queue-name",
    "kueue.x-k8s.io/local-queue-name",
    "kai.scheduler/queue",
)

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class"
