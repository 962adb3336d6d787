"""Every page and dialog fits 960 by 540 logical pixels, and shows no bare key."""

import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QSize
from PySide6.QtWidgets import QApplication, QLabel, QPushButton, QScrollArea, QWidget

from patchcost.sharing.report.document import Bullets
from patchcost_ui.desktop.dialogs import Dialog
from patchcost_ui.desktop.fitting import screen_room
from patchcost_ui.desktop.results.blocks import Blocks
from patchcost_ui.desktop.widgets import Banner, Label
from tests.lab.controls import text_of
from tests.lab.tour.coverage import windows_in_source
from tests.lab.tour.faults import faults_of


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_tour_finds_no_fault():
    """In a process of its own, because the screen's size is chosen when Qt starts."""
    command = [sys.executable, "-m", "tests.lab.tour"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout == "Everything fits.\n"


def test_the_tour_notices_each_kind_of_fault(qtbot):
    qtbot.addWidget(window := QWidget())
    window.resize(400, 300)
    for control, place in (
        (QPushButton("Far away"), (390, 0, 100, 30)),
        (QPushButton("A long name"), (0, 0, 20, 30)),
        (Label("many words " * 20), (0, 40, 100, 20)),
        (QLabel("Set linux.cmdline"), (0, 70, 300, 20)),
        (QLabel("single_trial"), (0, 80, 300, 20)),
        (QLabel("Kernel arguments (linux.cmdline)"), (0, 110, 300, 20)),
        (QLabel("syscall on vm1"), (0, 130, 300, 20)),
        (QLabel("CPU use on vm1 (disk)"), (0, 150, 300, 20)),
        (QLabel("Proved  vm1: mds: mitigated"), (0, 170, 300, 20)),
        (QLabel("Meltdown (meltdown) on a full disk"), (0, 190, 300, 20)),
    ):
        control.setParent(window)
        control.setGeometry(*place)
    window.show()
    assert [fault.rpartition("' ")[2] for fault in faults_of(window, QSize(400, 299))] == [
        "the window takes 400×300",
        "overlaps QLabel 'single_trial'",
        "lies outside what holds it",
        "is cut off",
        "is cut off",
        "shows the bare key linux.cmdline",
        "shows the bare key single_trial",
        "shows the bare key syscall",
        "shows the bare key disk",
        "shows the bare key mds",
    ]
    assert {"AddDialog", "MonitorWindow", "Stop this run?"} < windows_in_source()


def test_a_dialog_grows_to_the_screen_and_then_scrolls_with_its_buttons_in_sight(qtbot):
    dialog = Dialog(None, "Long", "OK", width=5000)
    dialog.add(text := Label("One line"))
    dialog.open()
    room, bar = screen_room(dialog), dialog.findChild(QScrollArea).verticalScrollBar()
    for lines, scrolls in (10, False), (500, True):
        text.setText("\n".join(["A line"] * lines))
        for _ in range(5):
            QApplication.processEvents()
        assert bool(bar.maximum()) == scrolls
        assert list(faults_of(dialog, room)) == []
    assert dialog.size() == room
    dialog.reject()


def test_a_banner_is_as_high_as_its_present_text_width_and_font_need(qtbot):
    qtbot.addWidget(banner := Banner())
    qtbot.addWidget(plain := Label())
    for words, points in (5, 10), (200, 10), (200, 20), (5, 20):
        for label in banner.label, plain:
            font = label.font()
            font.setPointSize(points)
            label.setFont(font)
            label.setText("word " * words)
        for width in 200, 600:
            assert banner.label.heightForWidth(width) == plain.heightForWidth(width)


def test_long_bullets_are_all_shown_and_not_cut_off(qtbot):
    qtbot.addWidget(blocks := Blocks("Notes"))
    blocks.resize(300, 500)
    blocks.show()
    for texts in ["old"], ["first " * 30, "second " * 30]:
        blocks.set_blocks([Bullets(texts)])
        qtbot.waitUntil(lambda texts=texts: text_of(blocks) == " ".join(f"• {text}" for text in texts))
    assert list(faults_of(blocks, QSize(300, 500))) == []
