"""Operates the real window as an admin would, finding controls by their accessible names.

    with Admin(qtbot, home) as admin:
        admin.add_machine("linux", f"127.0.0.1:{sshd.port}", user=sshd.user, key_file=sshd.key_file, name="web")
        admin.new_study("PTI")                       # role "machines"; scenarios "Baseline" and "Changed"
        admin.choose_machines("machines", "web")     # or use_template(name) or open_study(path) first
        admin.add_patch("Changed", "linux.packages", {"Packages": ["hello"]})
        admin.add_setting("Changed", "linux.cmdline", "nopti")
        admin.fill_step("Cold boot", {"Settle time (s)": 0})
        admin.add_workload("syscall", {"Duration (s)": 1})
        admin.fill_step("Test", {"Rounds": 1})
        run = admin.run()                            # reviews, starts, and waits for the result
    assert run.state == "done", run.message

Fields go by the labels on screen. Whatever the window complains of fails the test in its own words.
"""

import time
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QEvent
from PySide6.QtWidgets import (
    QDialog,
)

from patchcost.runner import control
from patchcost.runs.catalogue import list_runs
from patchcost.runs.locks import runner_lives
from patchcost_ui.desktop.tasks import running_tasks
from patchcost_ui.desktop.window import MainWindow
from tests.lab.controls import Controls, rows_with, text_of


class Admin(Controls):
    def __init__(self, qtbot, home, *, timeout_s=120, passwords=None):
        """`passwords` maps a user's name to what is typed whenever the window asks for that user's."""
        super().__init__(MainWindow(home), timeout_s)
        self.qtbot, self.home = qtbot, home
        self.passwords = dict(passwords or {})
        self.fingerprints = []
        """Those that were shown and approved."""
        self.questions = []
        """What runs asked."""
        self.window.resize(1366, 728)
        self.window.show()

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        for run in (run for run in list_runs(self.home) if run.live):
            control.request(self.home.runs / run.id, "halt")
            self.wait(lambda run=run: not runner_lives(self.home, run.id), "the runner to end")
        self.close()

    def close(self):
        """Close the window, and leave its runs going."""
        if self.window is None:
            return
        window, self.window = self.window, None
        for dialog in window.findChildren(QDialog):
            dialog.reject()
        window.context.closing.emit()
        for task in running_tasks():
            task.abandon()
        self.wait(lambda: not running_tasks(), "tasks to end")
        window.close()
        window.deleteLater()
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def meanwhile(self):
        """Types a password that the window asks for."""
        if (dialog := self.dialog) and dialog.windowTitle() == "Password needed":
            for user in (user for user in self.passwords if f" for {user} " in text_of(dialog)):
                self.all("Password")[0].setText(self.passwords[user])
                self.all("Log in")[0].click()
                break

    def go(self, place):
        self.select("Places", place)
        self.settle()

    # The inventory

    def add_machine(self, kind, address, *, user="", password="", key_file="", name="", options=None):
        """Approves every fingerprint that is shown. `options` are those under More options, by label."""
        self.go("Inventory")
        self.click("Add machine")
        login = {"User": user, "Password": password} | ({"Key file": key_file} if key_file else {})
        self.fill({"Kind": kind, "Address": address, "Name": name, **login, **(options or {})})
        self.click("Connect")
        self._until(lambda: not self.dialog, "the machine to be added")

    def edit_machine(self, name, fields):
        """Such as a guest's "Kind", "Address", "User", "Password" and "Key file"."""
        self.pick_machines(name)
        self.menu("Edit")
        self.find("Notes")
        self.fill(fields)
        self.click("Save")
        self._until(lambda: not self.dialog, "the machine to be saved")

    def share_login(self, scope, *, user, password="", key_file="", purpose="guest"):
        """`purpose` is guest or host_ssh."""
        self.go("Inventory")
        self.click("Logins")
        self.click("Share a login")
        self.fill(
            {
                "Applies to": scope,
                "Used for": purpose,
                "User": user,
                "Password": password,
                "Key file": key_file,
            }
        )
        self.click("Save")
        self._until(lambda: self.dialog.windowTitle() == "Logins", "the login to be saved")
        self.click("Close")

    def pick_machines(self, *names):
        self.go("Inventory")
        self.fill({"Search the inventory": names[0] if len(names) == 1 else ""})
        self.select("Machines", *names)
        self.settle()

    def refresh(self, *names):
        self.pick_machines(*names)
        self.menu("Refresh")
        self._until(lambda: not running_tasks() and not self.dialog, "the refresh")

    def step_alone(self, step, machines, key="", fields=None, timeout_s=None):
        """Patch, Configure, Cold boot or Test from the inventory. Returns the run once it has ended."""
        self.pick_machines(*machines)
        self.click(step)
        if key:
            self._choose(key, "", "Choose")
        self.find("Review")
        self.fill(fields or {})
        self.click("Review")
        return self.wait_for_run(self._start(), timeout_s)

    # The wizard

    def new_study(self, name):
        self._library()
        self.click("New study")
        self.find("Steps")
        self.fill({"Study name": name})

    def use_template(self, name, machine=""):
        self._library()
        self.select("Studies and templates", name)
        self.click("Use this template")
        if machine:
            self._choose(machine, "", "Choose")
        self.find("Steps")

    def open_study(self, path):
        self._library()
        self.click("Open a study file")
        self.choose_file(Path(path))
        self.find("Steps")

    def step(self, title, scenario=""):
        self.tab("Steps", title)
        if scenario:
            self.select("Scenarios", scenario)
        self.settle()

    def fill_step(self, title, fields, *, scenario="", card=""):
        """`card` is the title of a patch, setting or workload that the study already has."""
        self.step(title, scenario)
        self.fill(fields, self.find(card) if card else None)

    def add_scenario(self, name, builds_on):
        self.step("Configure", builds_on)
        self.click("Add scenario")
        self.fill({"Name": name})
        self.click("OK")

    def add_role(self, name, fields=None):
        self.step("Machines")
        self.click("Add role")
        self.fill({"Name": name})
        self.click("OK")
        self.fill(fields or {})

    def choose_machines(self, role, *names, pool=""):
        self.step("Machines")
        self.select("Roles", role)
        if pool:
            self.click("A pool")
            self.fill({"Pool": pool})
        else:
            self.click("Choose none")
            for name in names:
                self.select("Machines to choose from", name)

    def add_patch(self, scenario, kind, fields=None, role=""):
        """`kind` may also be operator or command."""
        self.step("Patch", scenario)
        self._add("Add a patch or step", kind, role, fields)

    def add_setting(self, scenario, key, value, role="", option=""):
        """A `value` that is a form is given by its labels. `option` completes a key that ends in `*`."""
        self.step("Configure", scenario)
        card = self._add("Add a setting", key, role, None, option)
        self.fill(value if isinstance(value, dict) else {card.accessibleName(): value}, card)

    def expect(self, scenario, vulnerability, *states, role=""):
        self.step("Configure", scenario)
        card = self._add("Expect a state", vulnerability, role, None)
        self.fill({card.accessibleName(): states}, card)

    def add_workload(self, kind, fields=None):
        """With several roles, the field "Runs on" takes a list of them. Returns the workload's card."""
        self.step("Test")
        return self._add("Add a workload", kind, "", fields)

    def review(self, *, guided=False, quick_look=False, keep="", hold=""):
        """Returns the preflight's rows. A failed preflight fails the test; see `problem` to expect one."""
        self.tab("Steps", "Review")
        self._until(lambda: self.all("Guided"), "the review")
        self.fill({"Guided" if guided else "Unattended": True, "Quick look": quick_look, "At the end": keep})
        self.fill({"Other VMs on the host": hold} if hold else {})
        self._checked()
        return self.rows("Checks")

    def start(self, **choices):
        """Review, start, and return the run's id."""
        self.review(**choices)
        return self._start()

    def wait_for_run(self, run_id, timeout_s=None, answer=lambda question: ""):
        """Its summary, once it has ended. `answer` hears each question, and returns what to type, if anything."""

        def ended():
            self.refuse_failure()
            if any(each.isEnabled() for each in self.all("Continue")):
                self.questions.append(self.text("Question"))
                if (typed := answer(self.questions[-1])) and self.all("Answer"):
                    self.fill({"Answer": typed})
                self.click("Continue")
            time.sleep(0.02)
            return next((run for run in self.window.context.runs if run.id == run_id and not run.live), None)

        return self.wait(ended, "the run to end", timeout_s or 10 * self.timeout_s)

    def run(self, timeout_s=None, answer=lambda question: "", **choices):
        """Start the study and wait. A run that is done is left on the Results page."""
        run = self.wait_for_run(self.start(**choices), timeout_s, answer)
        if run.state == "done":
            self.wait(lambda: self.window.place == "results" or self.all("See the result"), "the result")
            if self.window.place != "results":
                self.click("See the result")
            self.settle()
        return run

    def _library(self):
        self.go("Studies")
        if self.all("Back to the studies"):
            self.click("Back to the studies")

    def _choose(self, key, role, action):
        self.find("Choices")
        if role and self.all("Role"):
            self.fill({"Role": role})
        assert rows_with(self.find("Choices"), key), (
            f"'{key}' is not offered. On offer: {self.rows('Choices')}"
        )
        self.select("Choices", key)
        self.click(action)

    def _add(self, button, key, role, fields, option=""):
        self.click(button)
        self._choose(key, role, "Add")
        if option:
            self.fill({"The option's name": option})
            self.click("OK")
        card = self.wait(lambda: _card_around(self.window.focusWidget()), "its card")
        self.fill(fields or {}, card)
        return card

    def _checked(self):
        self._until(lambda: not running_tasks() and "passed" in self.text("Preflight"), "the preflight")

    def _start(self):
        self._checked()
        before = {run.id for run in list_runs(self.home)}
        if self.all("Accept what cannot be undone"):
            self.fill({"Accept what cannot be undone": True})
        self.click("Start")
        if self.all("Machines filled in"):
            self.click("Start on these")
        new = self._until(lambda: {run.id for run in self.window.context.runs} - before, "the run to start")
        self._until(
            lambda: self.window.place in ("run", "results") and not self.dialog, "the run to be shown"
        )
        return new.pop()

    def _until(self, probe, what):
        """As `wait`, but fingerprints are approved and a problem fails."""

        def watched():
            if self.dialog and self.all("Approve"):
                self.fingerprints.append(self.text("Fingerprint"))
                self.click("Approve")
                return None
            assert not self.problem(), self.problem()
            assert not self.all("Message"), self.on_screen()
            return probe()

        return self.wait(watched, what)


def _card_around(widget):
    while widget and not (widget.property("card") and widget.accessibleName()):
        widget = widget.parentWidget()
    return widget if widget and widget.isVisible() else None
