"""Updating one host from its cluster's Lifecycle Manager image."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from patchcost.drivers.capabilities import SharedChange
from patchcost.errors import BadInput, Cancelled, PatchCostError
from patchcost.model.evidence import Check, Evidence, Proof
from patchcost.model.remedies import to_patch
from patchcost.platforms.vsphere import releases
from patchcost.platforms.vsphere.cluster_image import BaseImage, ClusterImage, wait_for_remediation
from patchcost.platforms.vsphere.forms import LifecycleParams
from patchcost.platforms.vsphere.host import Host
from patchcost.platforms.vsphere.patching import build_proof
from patchcost.platforms.vsphere.rights import lacking_privileges
from patchcost.wording import listed

# As the vendor's bindings give them for each call.
_TO_REMEDIATE = (
    "lifecycleSoftwareSpecification.Read",
    "lifecycleSoftwareRemediation.Write",
    "lifecycleHealth.Read",
)
_TO_CHANGE = ("lifecycleSoftwareSpecification.Write", "lifecycleSettings.Read")


def lifecycle_privileges(changes_image: bool) -> list[str]:
    return [f"VcIntegrity.{name}" for name in (*_TO_REMEDIATE, *(_TO_CHANGE if changes_image else ()))]


class LifecyclePatch:
    def __init__(self, host: Host, params: LifecycleParams) -> None:
        self._host = host
        self._params = params
        self._journalled: SharedChange = lambda *change: nullcontext()

    def shared_changes(self) -> Sequence[str]:
        version = self._params.version
        return [f"the base image of the whole cluster becomes {version}"] if version else []

    def journal_with(self, journalled: SharedChange) -> None:
        self._journalled = journalled

    def _wanted(self, image: ClusterImage) -> BaseImage:
        present, version = image.present(), self._params.version
        if version in ("", present.name, present.build):
            return present
        available = image.available()
        if not (wanted := next((base for base in available if version in (base.name, base.build)), None)):
            newest = listed([base.name for base in available[:3]]) or "none"
            raise BadInput(
                f"Lifecycle Manager has no base image {version}. Sync or import its depot. Its newest: {newest}."
            )
        return wanted

    def _running(self) -> tuple[int, ...]:
        product = self._host.read("summary.config.product")["summary.config.product"]
        return releases.order(product.version, product.build)

    def _forward_to(self, image: ClusterImage) -> BaseImage:
        """The wanted base image. The cluster's other hosts may already have the present one, so it never goes back."""
        wanted, present = self._wanted(image), image.present()
        if wanted.order < present.order:
            raise BadInput(
                f"{wanted.name} is older than {present.name}, the image of {image.cluster.name}, and "
                "PatchCost never downgrades an image. "
                "Leave 'Base image' (version) empty, or patch from an offline depot."
            )
        return wanted

    def installed(self) -> bool:
        wait_for_remediation(self._host)
        return self._running() >= self.target().order

    def rehearse(self) -> None:
        image = ClusterImage.of(self._host)
        if (wanted := self._forward_to(image)) != image.present():
            with self._host.server.image_lock:
                image.rehearse(wanted)

    def rehearsal_commands(self) -> Sequence[str]:
        version = self._params.version
        return [f"validate a draft of the cluster's image with {version}, and discard it"] if version else []

    def install(self) -> dict[str, Any]:
        with self._host.server.image_lock:
            self._host.server.lab.cancel.check()
            return self._install()

    def _install(self) -> dict[str, Any]:
        host = self._host
        wait_for_remediation(host)
        image = ClusterImage.of(host)
        before, wanted = image.present(), self._forward_to(image)
        # First, so that Lifecycle Manager moves and stops no VM, and a busy host leaves the image as it is.
        host.enter_maintenance()
        host.console.stop_before_shutdown()
        if wanted != before:
            title = f"The image of the whole cluster {image.cluster.name} is set to {wanted.name}"
            image.change_to(wanted, partial(self._journalled, title, before.name, wanted.name))
        try:
            if self._running() < wanted.order:
                image.remediate(self._params.accept_eula)
        except PatchCostError as error:
            if wanted != before and not isinstance(error, Cancelled):
                error.args = (
                    f"{error} The image of {image.cluster.name} stays at {wanted.name}; it was {before.name}.",
                )
            raise
        return {
            "cluster": image.cluster.name,
            "base_image": wanted.name,
            "base_image_before": before.name,
            "version": wanted.version,
            "build": wanted.build,
        }

    def prove(self, receipt: Any, evidence: Evidence) -> Proof:
        wanted = BaseImage.named(receipt["base_image"]) if receipt else self.target()
        return build_proof(self._host.name, wanted.version, wanted.build, evidence)

    def commands(self) -> Sequence[str]:
        path, version = "/api/esx/settings/clusters/CLUSTER/software", self._params.version
        change = f"set the base image of the WHOLE CLUSTER to {version} ({path}/drafts); this is not undone"
        eula = ", accepting the licence agreement" if self._params.accept_eula else ""
        return [
            "shut down the study's VMs on the host",
            "EnterMaintenanceMode",
            *([change] if version else []),
            f"POST {path}?action=apply for this host only{eula}; Lifecycle Manager reboots it",
        ]

    def target(self) -> BaseImage:
        return self._wanted(ClusterImage.of(self._host))

    def checks(self) -> Iterator[Check]:
        """Raises BadInput for a host or a version that it cannot serve."""
        host, check = self._host, partial(Check, self._host.name)
        image = ClusterImage.of(host)
        cluster, version = image.cluster, self._params.version
        if lacking := lacking_privileges(host.session, cluster.object, lifecycle_privileges(bool(version))):
            raise BadInput(f"Add to the user's role on {cluster.name}: {', '.join(lacking)}.")
        present, wanted, running = image.present(), self._forward_to(image), self._running()
        if wanted.order < running:
            raise BadInput(f"{wanted.name} is older than the host's build. Give a newer 'version'.")
        if wanted.order == running:
            message = f"The host already runs {wanted.name}, so no scenario measures it unpatched."
            yield check("Lifecycle Manager", "warn", message)
        elif not self._params.accept_eula:
            message = (
                "It may refuse to remediate unless VMware's licence agreement is accepted: tick that in "
                "the patch (accept_eula)."
            )
            # The cluster's image would by then have changed for nothing.
            yield check(
                "Lifecycle Manager", "fail" if wanted != present else "warn", message, to_patch("accept_eula")
            )
        else:
            yield check("Lifecycle Manager", "pass", f"It has {wanted.name}.")
        hosts = len(cluster.list_at("host"))
        changing = (
            f"PatchCost changes it from {present.name} to {wanted.name} and does not change it back, so the "
            "others become non-compliant, and their next remediation updates them."
            if wanted != present
            else f"It is {present.name}, and brings its add-on, components and firmware too."
        )
        message = f"The image belongs to the whole cluster, {cluster.name}. Of {hosts}, only this host is remediated."
        yield check("Cluster image", "warn", f"{message} {changing}")
