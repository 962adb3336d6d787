"""The manual's walk-throughs name controls that exist, and their pictures show in the window."""

import ast
import re
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QTextDocument

import patchcost_resources
import patchcost_ui
from patchcost.workloads.registry import all_workloads
from patchcost_ui.desktop.manual import Manual, read_pages

WALK_THROUGHS = {file.name: text for file, text in read_pages().items() if file.name.startswith("how-to-")}
PICTURE = r"!\[.+\]\((images/.+)\)\n\n\*Simulated: "


def test_each_control_that_a_walk_through_names_is_in_the_window():
    labels = {
        node.value.replace("&", "").rstrip("…")
        for file in Path(patchcost_ui.__file__).parent.glob("desktop/**/*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    labels |= {field.title for workload in all_workloads() for field in workload.params.model_fields.values()}
    bold = {text for page in WALK_THROUGHS.values() for text in re.findall(r"(?s)\*\*(.+?)\*\*", page)}
    assert len(bold) > 40
    assert {text for text in bold - labels if not text.endswith(".")} == set()


def test_each_picture_is_small_and_is_captioned_as_simulated():
    folder = patchcost_resources.manual()
    shown = {folder / name for page in WALK_THROUGHS.values() for name in re.findall(PICTURE, page)}
    assert shown == set(folder.glob("images/*"))
    assert [file.name for file in shown if file.stat().st_size > 64_000] == []


def test_the_manual_shows_a_picture_no_wider_than_its_page(admin):
    manual = Manual(admin.window, read_pages())
    manual.resize(800, 500)
    manual.show_topic("how-to-exposure.md")
    admin.settle()
    page = admin.find("Page", manual)
    picture = page.document().resource(QTextDocument.ResourceType.ImageResource, QUrl("images/exposure.png"))
    assert page.width() * 0.8 < picture.deviceIndependentSize().width() < page.width()
    assert page.horizontalScrollBar().maximum() == 0
