"""From an added vCenter to a running MDS study, with every click counted."""

import pytest
from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication

from patchcost.drivers.pending_undos import pending_undos
from patchcost.model.machine import Login
from patchcost.operations.editing import set_login
from patchcost.runner import preflight
from patchcost.runs.catalogue import open_run
from patchcost.study.file import parse_study
from patchcost.study.file_names import comparable
from patchcost.study.templates import template_text
from tests.lab.controls import rows_with
from tests.lab.keyrings import memory_keyring  # noqa: F401
from tests.lab.vsphere.depots import make_depot
from tests.lab.windows.on_vsphere import install_windows
from tests.lab.windows.peer import peer as windows  # noqa: F401
from tests.lab.wizard import Admin

FILE_CHOOSER_CLICKS = 2
"""One on the file, and one on Open. The system's own dialog cannot be clicked from a test."""


class Counter(QObject):
    """Counts the mouse presses and the keys that reach the application, whoever sends them."""

    def __init__(self):
        super().__init__()
        self.clicks, self.keys = [], 0

    def eventFilter(self, watched, event):
        if event.type() == QEvent.Type.MouseButtonPress and event.spontaneous():
            self.clicks.append(watched.accessibleName() or watched.parent().accessibleName())
        self.keys += event.type() == QEvent.Type.KeyPress
        return False


class WithMouse(Admin):
    """Can do nothing that the counter would miss."""

    def click(self, name, within=None):
        def enabled():
            self.refuse_failure()
            return [each for each in self.all(name) if isinstance(each, QAbstractButton) and each.isEnabled()]

        button = self.wait(enabled, f"the button '{name}'")[-1]
        assert not button.visibleRegion().isEmpty(), f"'{name}' is scrolled out of sight"
        point = button.rect().center()
        point.setX(8)  # a tick box does not take clicks beyond its text
        QTest.mouseClick(button, Qt.MouseButton.LeftButton, pos=point)

    def select(self, name, wanted):
        view = self.find(name)
        parent = self.wait(lambda: rows_with(view, wanted), wanted)[0].parent()
        while parent.isValid():
            assert view.isExpanded(parent), f"'{wanted}' is folded away"
            parent = parent.parent()
        super().select(name, wanted)

    fill = tab = menu = unfold = None


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_from_an_added_vcenter_to_a_running_mds_study_in_20_clicks_and_one_preflight(
    vsphere,
    windows,  # noqa: F811
    memory_keyring,  # noqa: F811
    lab,
    qtbot,
    home,
    tmp_path,
    monkeypatch,
):
    """Nothing is prepared but the logins: SSH is off, its key unknown, DRS is on and a stranger's VM is there."""
    peer = vsphere(vms=2, hosts=2, family="windows")
    desktop, stranger = peer.vms
    stranger.family, desktop.address = "linux", ""
    guest = install_windows(windows, peer, desktop, patched=False)
    peer.drs.automate("fullyAutomated")
    peer.add_to(lab, ssh=False)
    set_login(lab.inventory, lab.secrets, "vcenter", Login("root", password=peer.ssh_password), "host_ssh")
    set_login(lab.inventory, lab.secrets, "vcenter", Login(guest.user, password=guest.password), "guest")
    depot, found = make_depot(tmp_path / "ESXi670-201905001.zip"), peer.drs.state()

    preflights, check_pools = [], preflight.check_pools  # the first thing that every preflight does
    monkeypatch.setattr(preflight, "check_pools", lambda *given: preflights.append(1) or check_pools(*given))
    counter = Counter()
    with WithMouse(qtbot, home, timeout_s=240) as admin:
        QApplication.instance().installEventFilter(counter)
        try:
            admin.go("Inventory")
            admin.select("Machines", peer.host.name)
            admin.go("Studies")
            admin.select("Studies and templates", "mds-vdi")
            admin.click("Use this template")
            assert f"'desktops' has desktop-1 (running on {peer.host.name})" in admin.text("Filled in")
            admin.click("Next")
            admin.click("Next")
            admin.click("Browse for Offline depot")
            admin.choose_file(depot)
            admin.wait(lambda: not admin.all("Missing file"), "the depot to be found")
            admin.click("Next")
            admin.click("Next")
            assert admin.text("Other VMs on the host") == "Move them to other hosts"
            admin.click("Allow and test SSH")
            assert admin.text("Fingerprint") == peer.ssh_fingerprint
            admin.click("Approve")
            admin.wait(lambda: "may start SSH" in admin.text("SSH"), "the SSH login")
            admin.click("Next")
            admin.click("Next")
            admin.click("Unattended")
            admin._checked()
            admin.click("Accept what cannot be undone")
            admin.click("Start")
            assert [row[:2] for row in admin.rows("Machines filled in")] == [("desktop-1", "desktops")]
            admin.click("Start on these")
            (run,) = admin.wait(lambda: admin.window.place == "run" and admin.window.context.runs, "the run")
        finally:
            QApplication.instance().removeEventFilter(counter)
        clicks = len(counter.clicks) + FILE_CHOOSER_CLICKS
        print(
            f"{clicks} clicks, 1 file chooser, {counter.keys} keys, {len(preflights)} preflight: {counter.clicks}"
        )
        assert (clicks, counter.keys, len(preflights)) == (20, 0, 1)

        admin.wait(lambda: stranger.host is not peer.host, "the run to move the other VM away")
        admin.click("Stop")
        admin.click("Stop")
        ended = admin.wait_for_run(run.id)

    assert (ended.state, list(ended.still_changed), pending_undos(lab.inventory)) == ("stopped", [], []), (
        ended.message
    )
    assert (peer.drs.state(), peer.host.ssh_running, peer.count("update"), desktop.is_on) == (
        found,
        False,
        0,
        True,
    )
    written, ran = comparable(parse_study(template_text("mds-vdi")), open_run(home, run.id).plan.study)
    assert ran == written
