"""A simulated CSI provisioner: it makes a volume for each claim that asks, and the real binder binds it."""

import threading
from contextlib import suppress

from dibs.sandbox.api import Api, ApiError, Object
from dibs.sandbox.mirror import Mirror
from dibs.sandbox.nodes import ZONE

_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


class Provisioner:
    """Serves every driver. The binder names one on a claim once the claim may be provisioned."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._wake = threading.Event()
        self._paused = False
        self._stopped = False
        self._working = threading.Lock()
        self._claims = Mirror(api, "PersistentVolumeClaim", lambda changed, gone: self._wake.set())
        self._volumes = Mirror(api, "PersistentVolume", lambda changed, gone: self._wake.set())

    def start(self) -> None:
        self._claims.start()
        self._volumes.start()
        threading.Thread(target=self._work, name="provisioner", daemon=True).start()

    def stop(self) -> None:
        self._claims.stop()
        self._volumes.stop()
        self._stopped = True
        self._wake.set()

    def pause(self) -> None:
        with self._working:
            self._paused = True

    def resume(self) -> None:
        self._paused = False
        self._wake.set()

    def _work(self) -> None:
        while not self._stopped:
            # The timeout is the retry of calls that failed.
            self._wake.wait(1)
            self._wake.clear()
            with self._working:
                if not self._paused:
                    self._serve()

    def _serve(self) -> None:
        volumes = {volume["metadata"]["name"]: volume for volume in self._volumes.snapshot()}
        for claim in self._claims.snapshot():
            asks = _PROVISIONER in claim["metadata"].get("annotations", {})
            if asks and not claim["spec"].get("volumeName") and _volume_name(claim) not in volumes:
                with suppress(ApiError):
                    self._provision(claim)
        for name, volume in volumes.items():
            if (
                volume["status"].get("phase") == "Released"
                and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
                and _PROVISIONED_BY in volume["metadata"].get("annotations", {})
                and "deletionTimestamp" not in volume["metadata"]
            ):
                with suppress(ApiError):
                    self._api.delete("PersistentVolume", name)

    def _provision(self, claim: Object) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        annotations = metadata["annotations"]
        class_name = annotations.get("volume.beta.kubernetes.io/storage-class") or spec["storageClassName"]
        if (storage_class := self._api.get("StorageClass", class_name)) is None:
            return
        name, driver = _volume_name(claim), annotations[_PROVISIONER]
        volume = {
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": class_name,
            "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"],
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": driver, "volumeHandle": name},
        }
        if selected := annotations.get(_SELECTED_NODE):
            if (node := self._api.get("Node", selected)) is None:
                # A provisioner drops the annotation to ask the scheduler for another node.
                patch = {"metadata": {"annotations": {_SELECTED_NODE: None}}}
                self._api.patch("PersistentVolumeClaim", metadata["name"], patch, metadata["namespace"])
                return
            if zone := node["metadata"].get("labels", {}).get(ZONE):
                term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
                volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        elif storage_class["volumeBindingMode"] == "WaitForFirstConsumer":
            return
        self._api.create(
            {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": name, "annotations": {_PROVISIONED_BY: driver}},
                "spec": volume,
            }
        )


def _volume_name(claim: Object) -> str:
    return f"pvc-{claim['metadata']['uid']}"
