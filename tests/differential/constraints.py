"""Random pod specs. Names come from small pools, so that pods often bear on each other."""

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
ZONES = ["a", "b", "c"]
NODE_LABELS = {
    ZONE: ZONES,
    "rack": ["r1", "r2", "r3", "r4"],
    "disk": ["ssd", "hdd"],
    "gen": ["1", "5", "10", "x"],
}
POD_LABELS = {"app": ["web", "db", "job"], "tier": ["front", "back"]}
NAMESPACES = ["red", "green", "blue"]
NAMESPACE_LABELS = {"team": ["ml", "ops"]}
TAINTS = {"spot": ["", "yes"], "gpu": ["a100", "t4"]}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Constraints:
    def __init__(self, random, nodes):
        self.random = random
        self.nodes = nodes

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, pool, most=2):
        return self.random.sample(list(pool), self.random.randint(1, min(most, len(pool))))

    def several(self, make, most=2):
        return [make() for _ in range(self.random.randint(1, most))]

    def labels(self, pools, probability=0.8):
        return {key: self.random.choice(values) for key, values in pools.items() if self.chance(probability)}

    def requirement(self, pools, numbers=False):
        if numbers and self.chance(0.25):
            bound = self.random.choice(["1", "5", "7", "010", "x"])
            return {"key": "gen", "operator": self.random.choice(["Gt", "Lt"]), "values": [bound]}
        key = self.random.choice(list(pools))
        operator = self.random.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        return {"key": key, "operator": operator, "values": self.some(pools[key]) if "In" in operator else []}

    def selector(self, pools):
        if self.chance(0.1):
            return self.random.choice([None, {}])
        if self.chance(0.6):
            key = self.random.choice(list(pools))
            return {"matchLabels": {key: self.random.choice(pools[key])}}
        return {"matchExpressions": self.several(lambda: self.requirement(pools))}

    def node_term(self):
        term = {}
        if self.chance(0.85):
            term["matchExpressions"] = self.several(lambda: self.requirement(NODE_LABELS, numbers=True))
        if self.chance(0.25):
            operator, name = self.random.choice(["In", "NotIn"]), self.random.choice(self.nodes)
            term["matchFields"] = [{"key": "metadata.name", "operator": operator, "values": [name]}]
        return term

    def toleration(self):
        if self.chance(0.15):
            return {"operator": "Exists", "effect": self.random.choice(["", *EFFECTS])}
        if self.chance(0.15):
            return {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
        key = self.random.choice(list(TAINTS))
        test = {"operator": "Exists"} if self.chance(0.5) else {"value": self.random.choice(TAINTS[key])}
        return {"key": key, "effect": self.random.choice(["", "", *EFFECTS]), **test}

    def label_keys(self, selector, *fields):
        """The server refuses keys that the selector has too."""
        if selector is None or "tier" in str(selector) or not self.chance(0.3):
            return {}
        return {self.random.choice(fields): ["tier"]}

    def pod_term(self, resident):
        selector = self.selector(POD_LABELS)
        term = {"topologyKey": self.random.choice([HOST, HOST, ZONE, "rack"]), "labelSelector": selector}
        if self.chance(0.25):
            term["namespaces"] = self.some(NAMESPACES)
        if self.chance(0.25):
            term["namespaceSelector"] = namespaces = self.selector(NAMESPACE_LABELS)
            if namespaces and "matchExpressions" in namespaces and not resident:
                # kube-scheduler misreads a newcomer's selector that only excludes, which is tested apart.
                namespaces["matchExpressions"].append({"key": "team", "operator": "Exists"})
        return term | self.label_keys(selector, "matchLabelKeys", "mismatchLabelKeys")

    def spread(self, key):
        selector = self.selector(POD_LABELS)
        spread = {"topologyKey": key, "maxSkew": self.random.choice([1, 1, 2]), "labelSelector": selector}
        spread["whenUnsatisfiable"] = "DoNotSchedule" if self.chance(0.85) else "ScheduleAnyway"
        if spread["whenUnsatisfiable"] == "DoNotSchedule" and self.chance(0.3):
            spread["minDomains"] = self.random.randint(2, 5)
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            if self.chance(0.5):
                spread[policy] = self.random.choice(["Honor", "Ignore"])
        return spread | self.label_keys(selector, "matchLabelKeys")

    def container(self, name, scale):
        requests = self.labels(
            {
                "cpu": [f"{n * scale}m" for n in (100, 250, 500)],
                "memory": [f"{n * scale}Mi" for n in (64, 256)],
            },
            0.6,
        )
        limits = {"example.com/gpu": "1"} if self.chance(0.04) else {}
        container = {"name": name, "image": "busybox", "resources": {"requests": requests, "limits": limits}}
        if self.chance(0.15):
            port = self.labels(
                {"protocol": ["TCP", "UDP"], "hostIP": ["0.0.0.0", "10.0.0.1", "10.0.0.2", "::"]}, 0.5
            )
            # The server refuses a port that the containers of one pod have twice.
            number = 81 if name == "second" else 80
            container["ports"] = [{"containerPort": number, "hostPort": number, **port}]
        return container

    def spec(self, resident):
        """A resident is small, and has only what bears on other pods."""
        scale = 1 if resident else self.random.choice([1, 1, 1, 4])
        spec = {
            "containers": [self.container(name, scale) for name in ["main", "second"][: 1 + self.chance(0.3)]]
        }
        if self.chance(0.25):
            spec["initContainers"] = [
                self.container(f"init-{n}", 2 * scale)
                | ({"restartPolicy": "Always"} if self.chance(0.5) else {})
                for n in range(self.random.randint(1, 3))
            ]
        elif scale == 1 and self.chance(0.1):
            spec["resources"] = {
                "requests": self.labels({"cpu": ["1", "2"], "memory": ["512Mi", "1.5Gi"]}, 0.7)
            }
        if self.chance(0.1):
            spec["runtimeClassName"] = "heavy"
        affinity = spec["affinity"] = {}
        if self.chance(0.06 if resident else 0.2):
            affinity["podAntiAffinity"] = {REQUIRED: self.several(lambda: self.pod_term(resident))}
        if self.chance(0.15):
            affinity["podAffinity"] = {REQUIRED: self.several(lambda: self.pod_term(resident))}
        if resident:
            return spec
        if self.chance(0.2):
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": self.several(self.node_term, 3)}}
        if self.chance(0.12):
            spec["nodeSelector"] = self.labels(NODE_LABELS, 0.3)
        if self.chance(0.6):
            spec["tolerations"] = self.several(self.toleration, 3)
        if self.chance(0.3):
            spec["topologySpreadConstraints"] = [self.spread(key) for key in self.some([HOST, ZONE, "rack"])]
        return spec
