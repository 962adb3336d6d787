"""Whether a host can do what a plan asks of it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

from patchcost.drivers import registry
from patchcost.drivers.capabilities import Needs
from patchcost.errors import (
    BadInput,
    Cancelled,
    ChangedIdentity,
    PatchCostError,
    TimedOut,
    UnknownIdentity,
    Unreachable,
)
from patchcost.model.evidence import Check
from patchcost.model.remedies import (
    TO_MACHINES,
    TO_PATCH,
    EditMachine,
    Remedy,
    to_patch,
    to_setting,
)
from patchcost.platforms.vsphere import releases, scheduler
from patchcost.platforms.vsphere.cluster_image import managing_cluster
from patchcost.platforms.vsphere.cluster_preflight import ClusterPreflight
from patchcost.platforms.vsphere.console import ALLOW_SSH, SHELL_TIMEOUT
from patchcost.platforms.vsphere.faults import Fault
from patchcost.platforms.vsphere.forms import DepotParams, LifecycleParams
from patchcost.platforms.vsphere.host import Host
from patchcost.platforms.vsphere.host_facts import HOST_PATHS, MCEPSC_OPTION, host_facts, l1tf_affected
from patchcost.platforms.vsphere.host_hazards import maintenance_checks, resident_checks, state_checks
from patchcost.platforms.vsphere.host_settings import OPTION_FAMILIES, host_setting
from patchcost.platforms.vsphere.lifecycle import LifecyclePatch
from patchcost.platforms.vsphere.patching import DepotPatch
from patchcost.platforms.vsphere.protection import host_mitigations
from patchcost.platforms.vsphere.rights import another_user, host_privileges, rights_checks, upload_check
from patchcost.platforms.vsphere.vm import VmDriver


class HostPreflight:
    def __init__(self, host: Host, needs: Needs) -> None:
        self._host = host
        self._needs = needs
        self._check = partial(Check, host.name)
        self._now = host.read(*HOST_PATHS)
        self._patches = [
            DepotPatch(host, params) for _, params in needs.patches if isinstance(params, DepotParams)
        ]
        self._schedulers = set(needs.settings.get("vsphere.scheduler", ()))
        product = self._now["summary.config.product"]
        self._builds = [(product.version, product.build)]
        """The host's present version and build, and those that the patches bring."""

    def checks(self) -> list[Check]:
        host, needs = self._host, self._needs
        starts_ssh = host.options.start_ssh and bool(self._ssh_use())
        privileges = host_privileges(bool(needs.settings), needs.boots, starts_ssh)
        return [
            *rights_checks(host.session, host.name, host.object, privileges, another_user(host.server)),
            *self._depots(),
            *self._images(),
            *self._abilities(),
            *self._options(),
            *self._ssh(),
            *state_checks(host.name, self._now, needs),
            *resident_checks(host, self._now, needs),
            *ClusterPreflight(host, needs).checks(),
            *self._logs(),
            *(maintenance_checks(host, needs.machines) if needs.boots else ()),
        ]

    def _depots(self) -> Iterator[Check]:
        present, manager = self._builds[0], self._host.session.content.about.apiVersion
        for patch in self._patches:
            try:
                profile, sha256, store = patch.profile, patch.sha256, patch.datastore()
            except BadInput as error:
                yield self._check("Depot", "fail", str(error), TO_PATCH)
                continue
            if failed := upload_check(self._host.session, self._host.name, self._host.object, store):
                yield replace(failed, remedies=(*to_patch("datastore"), another_user(self._host.server)))
            brings, runs = releases.order(profile.version, profile.build), releases.order(*present)
            if profile.build and brings < runs:
                message = f"{profile.name} is older than the host's build {present[1]}."
                yield self._check("Depot", "fail", f"{message} An update never goes back.", TO_PATCH)
            elif self._host.session.is_vcenter and brings[:2] > releases.order(manager, "")[:2]:
                message = f"vCenter {manager} cannot manage ESXi {profile.version}, and would lose the host."
                yield self._check("Depot", "fail", f"{message} Upgrade vCenter first.", TO_PATCH)
            elif brings == runs:
                message = f"The host already runs {profile.name}, so no scenario measures it unpatched."
                yield self._check("Depot", "warn", message, TO_PATCH)
            else:
                yield self._check("Depot", "pass", f"{profile.name}, through {store.name}. SHA-256 {sha256}.")
            self._builds.append((profile.version, profile.build))

    def _images(self) -> Iterator[Check]:
        if self._patches and (cluster := managing_cluster(self._host)):
            message = (
                f"An image manages {cluster.name}. A host that a depot has made newer than that image fails its "
                "compliance check until the image catches up. Consider the patch 'Lifecycle Manager image' "
                "(vsphere.lifecycle)."
            )
            yield self._check("Cluster image", "warn", message, TO_PATCH)
        for _, params in self._needs.patches:
            if not isinstance(params, LifecycleParams):
                continue
            patch = LifecyclePatch(self._host, params)
            try:
                yield from patch.checks()
                image = patch.target()
            except (BadInput, Fault) as error:
                yield self._check("Lifecycle Manager", "fail", str(error), TO_PATCH)
            else:
                self._builds.append((image.version, image.build))

    def _lacks(self, ability: releases.Ability) -> bool:
        return all(releases.has(ability, *build) is False for build in self._builds)

    def _abilities(self) -> Iterator[Check]:
        threads = self._now["config.hyperThread"]
        for value in sorted(self._schedulers - {"default"}):
            title = scheduler.TITLES[value.removesuffix("_forced")]
            if self._lacks(value):
                message = f"{title} needs {releases.first_release(value)} or later. Add that patch."
            elif threads and not (threads.available and threads.config):
                message = f"Hyperthreading is off, so {title} would change nothing. Switch it on first."
            elif value != "scav2_forced" and not l1tf_affected(self._now):
                message = (
                    f"L1TF does not affect this CPU, so ESXi ignores {title}. "
                    "Choose 'SCAv2, forced' (scav2_forced)."
                )
            else:
                continue
            yield self._check(
                "Scheduler",
                "fail",
                message,
                TO_PATCH if self._lacks(value) else to_setting("vsphere.scheduler"),
            )
        turns_on = any(self._needs.settings.get("vsphere.mcepsc", ()))
        if turns_on and host_facts(self._now).get("cpu_vendor") in ("amd", "hygon"):
            message = (
                "The flaw is Intel's, so on this CPU the study would not show what its mitigation costs."
            )
            yield self._check(
                "MCEPSC", "fail", f"{message} Choose a host with an affected Intel CPU.", TO_MACHINES
            )
        elif turns_on and self._lacks("mcepsc"):
            message = f"The mitigation needs {releases.first_release('mcepsc')} or later. Add that patch."
            yield self._check("MCEPSC", "fail", message, TO_PATCH)
        elif "vsphere.mcepsc" in self._needs.settings and self._is_immune("itlb_multihit"):
            message = "This CPU does not have the flaw, so the setting will probably change nothing."
            yield self._check("MCEPSC", "warn", message)

    def _is_immune(self, name: str) -> bool:
        return host_mitigations(self._now, host_facts(self._now))[name].state == "not_affected"

    def _options(self) -> Iterator[Check]:
        for key, values in self._needs.settings.items():
            if not key.startswith(OPTION_FAMILIES) or not (setting := host_setting(self._host, key)):
                continue
            if key.startswith(f"vsphere.option.{scheduler.API_PREFIX}"):
                instead = registry.setting_spec(key.replace(".option.", ".boot_option.", 1))
                message = f"It takes effect only at a reboot. Use '{instead.title}' ({instead.key})."
                yield self._check(key, "fail", message, to_setting(key))
            try:
                original = setting.read()
                for value in values:
                    setting.state_for(value, original)
            except BadInput as error:
                yield self._check(key, "fail", str(error), to_setting(key))

    def _ssh_use(self) -> tuple[Literal["warn", "fail"], str] | None:
        """How bad it is to be without SSH, and what the plan wants it for."""
        if self._patches:
            return "fail", "Patching needs SSH."
        if "vsphere.mcepsc" in self._needs.settings and self._host.option(MCEPSC_OPTION) is None:
            return "fail", "On this build, the MCEPSC setting needs SSH."
        if self._schedulers and not self._now["config.cpuScheduler.policy"]:
            message = (
                "Without SSH the running scheduler cannot always be read, and trials count as unverified."
            )
            return "warn", message
        return None

    def _ssh(self) -> Iterator[Check]:
        """Logs in, so that a wrong password or a new key is found before the study starts."""
        if not (use := self._ssh_use()):
            return
        try:
            self._host.console.output("true")
        except (UnknownIdentity, Cancelled):
            raise
        except PatchCostError as error:
            yield self._check("SSH", use[0], f"{use[1]} {error}", self._ways_to_ssh(error))
            return
        if self._host.console.is_borrowed() and (timeout_s := self._host.option(SHELL_TIMEOUT)):
            message = f"The login works, but {SHELL_TIMEOUT} stops the service {timeout_s} s after its start."
            yield self._check(
                "SSH",
                "warn",
                f"{message} To have it started again, {ALLOW_SSH}.",
                (self._host.console.consent(),),
            )
        else:
            yield self._check("SSH", "pass", "The login works.")

    def _ways_to_ssh(self, error: PatchCostError) -> tuple[Remedy, ...]:
        if isinstance(error, ChangedIdentity):
            return (EditMachine(self._host.name, "fingerprints"),)
        if isinstance(error, Unreachable | TimedOut):
            return (EditMachine(self._host.name, "ssh_port"),)
        return self._host.console.remedies()

    def _logs(self) -> Iterator[Check]:
        """MCEPSC is proved from each VM's log. One running VM shows whether they can be read."""
        if "vsphere.mcepsc" not in self._needs.settings:
            return
        host = self._host
        for vm in (
            machine for machine in self._needs.machines if (machine.type, machine.parent) == ("vm", host.name)
        ):
            if (facts := VmDriver(host.server, vm).evidence().facts)["power"] == "on":
                if "mcepsc" not in facts:
                    message = (
                        f"The vmware.log of {vm.name} cannot be read, so trials will count as unverified. The user "
                        "needs Datastore.Browse and Datastore.FileManagement, and on shared storage this "
                        "computer must reach the host on port 443."
                    )
                    yield self._check("vmware.log", "warn", message)
                return
