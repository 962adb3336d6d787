"""Slow work off the GUI thread."""

import subprocess
import sys
import threading

from PySide6.QtWidgets import QWidget
from shiboken6 import delete

from patchcost_ui.desktop.tasks import TaskBar, later, run_task, running_tasks


def test_a_task_works_elsewhere_reports_here_and_can_be_cancelled(qtbot):
    owner, bar, heard = QWidget(), TaskBar(), []
    run_task(
        owner,
        lambda *_: threading.current_thread(),
        lambda there: heard.extend([there, threading.current_thread()]),
    )
    qtbot.waitUntil(lambda: bool(heard))
    assert [thread is threading.main_thread() for thread in heard] == [False, True]

    task = bar.watch(run_task(owner, lambda progress, cancel: cancel.sleep(600), heard.append, heard.append))
    with qtbot.waitSignal(task.ended, timeout=60_000):
        bar.cancel()
    assert (len(heard), bar.busy) == (2, False)


def test_a_task_is_cancelled_with_its_owner(qtbot):
    owner, heard = QWidget(), []
    task = run_task(owner, lambda progress, cancel: cancel.sleep(600), heard.append, heard.append)
    with qtbot.waitSignal(task.ended, timeout=60_000):
        owner.deleteLater()
    assert heard == []


def test_later_acts_in_a_turn_of_its_own_with_no_thread_unless_its_owner_has_gone(qtbot):
    owner, gone, heard = QWidget(), QWidget(), []
    threads = set(threading.enumerate())
    tasks = [later(owner, lambda: heard.append("kept")), later(gone, lambda: heard.append("gone"))]
    later(owner, lambda: heard.append("abandoned")).abandon()
    assert set(threading.enumerate()) <= threads
    assert heard == [] and tasks[0] in running_tasks() and tasks[0].wait(0)
    delete(gone)
    qtbot.waitUntil(lambda: not any(task.running for task in tasks) and not running_tasks())
    assert heard == ["kept"]


FROZEN_CYCLE = """
import gc, weakref
from patchcost_ui.desktop import loading

class Page:
    pass

loading.SLOW_COLLECTION_S = -1
loading.favour_the_gui_thread()
gc.collect()
page = Page()
page.itself, alive = page, weakref.ref(page)
gc.collect()
del page
gc.collect()
print(bool(alive()))
loading.collect_frozen_garbage()
print(bool(alive()))
"""


def test_what_survives_a_slow_collection_is_skipped_until_the_window_is_left_alone():
    assert subprocess.check_output([sys.executable, "-c", FROZEN_CYCLE], text=True).split() == [
        "True",
        "False",
    ]
