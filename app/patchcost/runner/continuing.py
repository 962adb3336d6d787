"""The preflight of a run that is resumed or restored. It looks for all that has happened since."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from patchcost.drivers import registry
from patchcost.drivers.lab import Lab
from patchcost.drivers.servicing import PENDING_RESTART, Serviceable
from patchcost.errors import Cancelled, PatchCostError, UnknownIdentity
from patchcost.model.evidence import Check, Evidence
from patchcost.model.facts import same_hardware
from patchcost.model.remedies import AddMachine, EditMachine, Remedy
from patchcost.runner.checking import CONNECTION, check_machines, reported
from patchcost.runner.other_runs import LATER, later_changes, lost_by_reverting
from patchcost.runner.preflight import guard, needs_of, preflight, ways_past_guard
from patchcost.runner.restart_checks import hosts_rebooting_together
from patchcost.runs import events
from patchcost.runs.catalogue import list_runs
from patchcost.runs.journal import of_kind
from patchcost.runs.ledger import POWER, RESTART, Ledger
from patchcost.runs.renamed import PresentRun
from patchcost.runs.summary import summarize
from patchcost.steps.survey import changed_since
from patchcost.study.roles import assign_roles
from patchcost.wording import listed

OVERWRITE = "Someone else's change"
"""The subject of the failures that the admin may overrule."""
MISSING = "Inventory"


def _tried_anyway(check: Check) -> Check:
    return replace(check, outcome="warn") if (check.subject, check.outcome) == (CONNECTION, "fail") else check


class Continuation:
    """With `force`, what would overwrite someone else's change is a warning, and no longer a failure."""

    def __init__(self, store: PresentRun, lab: Lab, force: bool = False) -> None:
        self.store, self._lab, self._force = store, lab, force
        self.run = summarize(lab.home, store.recorded)
        self._journal = store.journal()
        self.ledger = Ledger(self._journal)
        self.assignment = assign_roles(store.plan.study, store.plan.roles, lab)
        self._changed = {change.machine for change in self.ledger.undoable}

    def before_resuming(self) -> list[Check]:
        """A new run's preflight, and then what only a run with a past needs."""
        if missing := self._missing(self.store.missing.intersection(self._named_in_roles() | self._changed)):
            return missing
        unanswered = []

        def adjust(check: Check) -> Check:
            if (check.subject, check.outcome) == (CONNECTION, "fail"):
                unanswered.append(check.machine)
            return self._allowing_for_restarts(check)

        checks = preflight(self.store.plan, self._lab, (self.run.id, self.ledger), adjust)
        # The preflight has asked the brokers, which may have replaced desktops since.
        self.assignment = assign_roles(self.store.plan.study, self.store.plan.roles, self._lab)
        if not unanswered:
            names = self.assignment.everything
            checks += check_machines(self.assignment, self._lab, names, self._since, adjust)
        return [*self._other_runs(), *dict.fromkeys(checks)]

    def before_restoring(self) -> list[Check]:
        """Only what restoring would harm is a failure. Any other obstacle is a warning, and is tried anyway."""
        names = [name for name in self.assignment.everything if name in self._changed]
        known = reported(self._lab, [*self._missing(self.store.missing & self._changed), *self._other_runs()])
        if self.run.on_purpose and self._changed and self.store.plan.alone:
            plan, inventory = self.store.plan, self._lab.inventory
            known += reported(
                self._lab, hosts_rebooting_together(plan, self.assignment, inventory, undoing=True)
            )
        return known + check_machines(self.assignment, self._lab, names, self._restorable, _tried_anyway)

    def _named_in_roles(self) -> set[str]:
        plan = self.store.recorded.plan
        return {name for binding in (plan.roles.values() if plan else ()) for name in binding.machines}

    def _missing(self, names: Iterable[str]) -> list[Check]:
        advice = f"Add it again, or if it is gone for good: patchcost release {self.run.id}"
        return [
            Check(
                name,
                MISSING,
                "fail",
                f"It is no longer in the inventory. {advice if name in self._changed else 'Add it again.'}",
                (AddMachine(),),
            )
            for name in sorted(names)
        ]

    def _other_runs(self) -> Iterator[Check]:
        others = list_runs(self._lab.home) if self._changed else []
        yield from later_changes(self.run, others)
        for name, reason in lost_by_reverting(self.run, others):
            yield self._overwriting(name, f"{reason} To revert all the same, use --force.")
        for name in sorted(name for name in self._changed if self.ledger.snapshots[name]):
            since = min(change.since for change in self.ledger.undoable if change.machine == name)
            when = f"{datetime.fromtimestamp(since).astimezone():%Y-%m-%d %H:%M}"
            yield Check(
                name,
                LATER,
                "warn",
                f"Reverting to its snapshot discards all that was written in it since {when}.",
            )

    def _overwriting(self, name: str, detail: str, *remedies: Remedy) -> Check:
        return Check(name, OVERWRITE, "warn" if self._force else "fail", detail, remedies)

    def _allowing_for_restarts(self, check: Check) -> Check:
        """A machine that the run was booting when it ended may not answer yet. The runner waits for it."""
        machine = self.assignment.everything.get(check.machine)
        names = {check.machine, machine.parent} if machine else set()
        updating = any(self._is_mid_update(name) for name in names)
        if check.subject == PENDING_RESTART and check.machine in self.ledger.mid_update:
            return replace(
                check, outcome="pass", detail="The run's own update waits for it, and is finished first."
            )
        booting = updating or any(
            (name, key) in self.ledger.outstanding or (name, key) in self.ledger.unfinished
            for name in names
            for key in (POWER, RESTART)
        )
        if booting and check.outcome == "fail" and check.subject in (CONNECTION, "Telemetry"):
            return replace(
                check, outcome="warn", detail=f"{check.detail} The run was booting it, and waits for it."
            )
        return check

    def _is_mid_update(self, name: str) -> bool:
        """Such a machine may restart by itself."""
        return name in self.ledger.mid_update and self._lab.target(name).find(Serviceable) is not None

    def _restorable(self, name: str) -> Iterator[Check]:
        plan, evidence = self.store.plan, self._lab.target(name).evidence_if_running()
        if reason := guard(plan, self.assignment, self._lab, name, evidence):
            yield Check(name, "Safety", "fail", reason, ways_past_guard(self.assignment.everything[name]))
        if evidence is None:
            yield Check(
                name,
                "Power",
                "warn",
                "It is not running, so its operating system is checked once it has started.",
            )
            return
        yield Check(name, CONNECTION, "pass", evidence.known.build or "It answers.")
        yield from self._compared(name, evidence)
        needs = replace(needs_of(plan, self.assignment, name), patches=())
        try:
            for check in self._lab.target(name).preflight(needs):
                if check.outcome == "fail":
                    yield replace(check, outcome="warn")
        except (Cancelled, UnknownIdentity):
            raise
        except PatchCostError as error:
            yield Check(name, "Checks", "warn", str(error))

    def _since(self, name: str) -> Iterator[Check]:
        if not self.assignment.pooled(name) and (evidence := self._lab.target(name).evidence_if_running()):
            yield from self._compared(name, evidence)

    def _compared(self, name: str, evidence: Evidence) -> Iterator[Check]:
        """The machine now, against the machine as the run left it."""
        ledger, identity = self.ledger, self.store.identities.get(name)
        if identity and same_hardware(identity.hardware_uuid, evidence.known.hardware_uuid) is False:
            yield self._overwriting(
                name,
                f"Its hardware UUID was {identity.hardware_uuid}, and is now {evidence.known.hardware_uuid}, so it "
                "is not the machine that the run used. Correct its address. If it is the same one, use --force.",
                EditMachine(name, "address"),
            )
            return
        for key in ledger.settings_of(name):
            if ledger.answers_for(name, key):
                state = self._lab.target(name).setting(key).read()
                if ledger.changed_by_others(name, key, state):
                    yield self._overwriting(name, changed_since(registry.setting_spec(key).title, state))
        if self.run.on_purpose and ledger.snapshots[name] and (moved := self._differences(name, evidence)):
            yield self._overwriting(
                name,
                f"Since the run, {listed(moved)}. Reverting to the snapshot would take that back too. "
                "To revert all the same, use --force.",
            )

    def _differences(self, name: str, now: Evidence) -> list[str]:
        reads = [read for entry, read in of_kind(self._journal, events.EvidenceRead) if entry.machine == name]
        last = next(read.evidence for read in reversed(reads) if read.moment != "attested")
        moved = [
            f"{flaw} has gone from {status.state} to {now.mitigations[flaw].state}"
            for flaw, status in last.mitigations.items()
            if flaw in now.mitigations and now.mitigations[flaw].state != status.state
        ]
        if last.known.build and now.known.build and last.known.build != now.known.build:
            moved.insert(0, f"its build has gone from {last.known.build} to {now.known.build}")
        return moved
