"""How people name a pod, an application or an owner: `NAME`, `app/ID` or `deploy/NAME`."""

_KINDS = {
    spelling: kind
    for kind, *short in map(
        str.split,
        (
            "pod po",
            "app application",
            "job",
            "cronjob cj",
            "deployment deploy",
            "replicaset rs",
            "statefulset sts",
            "daemonset ds",
            "replicationcontroller rc",
            "jobset",
            "leaderworkerset lws",
            "pytorchjob",
            "tfjob",
            "mpijob",
            "jaxjob",
            "xgboostjob",
            "paddlejob",
            "raycluster",
            "sparkapplication sparkapp",
            "workflow wf",
        ),
    )
    for spelling in (kind, f"{kind}s", *short)
}


def subject_of(text: str) -> tuple[str, str]:
    """The kind, which is `pod`, `app`, an owner's in lower case or else empty, and the name."""
    spelling, slash, name = text.strip().partition("/")
    # Any other kind comes with its API group, as kubectl prints it, which tells it from a namespace.
    word, dot, _ = spelling.lower().partition(".")
    return (_KINDS.get(word, word if dot else ""), name) if slash else ("pod", spelling)
