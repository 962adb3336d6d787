"""What is wrong with a window as it stands: too large, out of reach, cut off, or in the program's own words."""

import re
from functools import cache
from itertools import combinations

from PySide6.QtCore import QModelIndex, QPoint, QRect, Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractScrollArea,
    QAbstractSpinBox,
    QComboBox,
    QHeaderView,
    QLabel,
    QLineEdit,
    QListView,
    QPlainTextEdit,
    QScrollArea,
    QTabBar,
    QTextEdit,
    QToolButton,
    QTreeView,
    QWidget,
)

import patchcost_resources
from patchcost.analysis import caveats
from patchcost.drivers import registry
from patchcost.mitigations.catalogue import vulnerabilities
from patchcost.model.sample import CPU, LOGON, RESPONSE
from patchcost.study.schema import Role, Scenario, Study
from patchcost.study.templates import list_templates
from patchcost.workloads.registry import all_workloads
from patchcost_ui.desktop.manual import anchor_of
from patchcost_ui.desktop.results.blocks import DrawingView
from patchcost_ui.desktop.widgets import ShortLabel

_CONTROLS = QAbstractButton, QAbstractScrollArea, QAbstractSpinBox, QComboBox, QLabel, QLineEdit, QTabBar
_LEAST_VIEW_HEIGHT = 100
_MOST_ROWS = 200
_VERBATIM = {"Study file", "Page"}
"""A study's file and the manual's pages teach the keys."""


def faults_of(window, room):
    """`room` is the size that the window's inside may have."""
    needed = window.size().expandedTo(window.minimumSize())
    if needed.width() > room.width() or needed.height() > room.height():
        yield f"the window takes {needed.width()}×{needed.height()}"
    controls = list(_controls(window))
    for first, second in combinations(controls, 2):
        if first.parent() is second.parent() and first.geometry().intersects(second.geometry()):
            yield f"{_name(first)} overlaps {_name(second)}"
    for control in controls:
        for check in _out_of_reach, _cut_off, _bare_keys:
            yield from (f"{_name(control)} {fault}" for fault in check(control))
    for chart in filter(QWidget.isVisible, window.findChildren(DrawingView)):
        yield from (f"{_name(chart)} {fault}" for fault in _bare_keys(chart))


def leads_to_a_heading(topic):
    page, _, anchor = topic.partition("#")
    file = patchcost_resources.manual() / page
    headings = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8")) if file.is_file() else []
    return bool(headings) and anchor in ("", *map(anchor_of, headings))


def _controls(parent):
    for child in parent.children():
        if isinstance(child, QWidget) and child.isVisible() and not child.isWindow():
            if isinstance(child, _CONTROLS):
                yield child
            if isinstance(child, QScrollArea | QAbstractItemView) or not isinstance(child, _CONTROLS):
                yield from _controls(child)


def _text(control):
    return control.text() if isinstance(control, QLabel | QAbstractButton) else ""


def _name(control):
    owner = control.parent() if isinstance(control, QHeaderView) else control
    return f"{type(control).__name__} {(owner.accessibleName() or _text(owner))[:50]!r}"


def _out_of_reach(control):
    if isinstance(control, QScrollArea) and (beyond := control.horizontalScrollBar().maximum()):
        yield f"must be scrolled sideways by {beyond} pixels"
    if isinstance(control, QScrollArea | QAbstractItemView):
        if isinstance(control, QHeaderView):
            return
        if control.verticalScrollBar().maximum() and control.height() < _LEAST_VIEW_HEIGHT:
            yield f"scrolls within only {control.height()} pixels"
    part = control
    while not part.isWindow():
        parent = part.parentWidget()
        if isinstance(parent.parentWidget(), QAbstractScrollArea):
            return  # scrolling leads to it, and the area is checked as a control of its own
        if not control.size().isEmpty() and not parent.rect().contains(
            QRect(control.mapTo(parent, QPoint()), control.size())
        ):
            yield "lies outside what holds it"
            return
        part = parent


def _cut_off(control):
    if isinstance(control, QHeaderView):
        cut = [title for section, title in _titles(control) if not _title_fits(control, section, title)]
        if cut:
            yield f"cuts off the titles {cut}"
    elif _text(control) and _is_too_small(control):
        yield "is cut off"


def _title_fits(header, section, title):
    inside = QRect(0, 0, header.sectionSize(section) - 12, header.height())
    if type(header).paintSection is not QHeaderView.paintSection:  # the grid's titles stand upright
        inside = QRect(0, 0, header.height(), header.sectionSize(section))
    flags = header.model().headerData(section, header.orientation(), Qt.ItemDataRole.TextAlignmentRole)
    wrap = int(flags or header.defaultAlignment()) & int(Qt.TextFlag.TextWordWrap)
    needed = header.fontMetrics().boundingRect(inside, wrap, title)
    return needed.width() <= inside.width() and needed.height() <= inside.height()


def _is_too_small(control):
    if isinstance(control, ShortLabel):  # which ends in an ellipsis, and has a tool tip
        return control.width() < min(60, control.sizeHint().width())
    if (
        isinstance(control, QToolButton)
        and control.toolButtonStyle() == Qt.ToolButtonStyle.ToolButtonIconOnly
    ):
        return False
    if isinstance(control, QLabel) and control.wordWrap():
        words = re.split(r"[\s/-]", control.text())
        longest = max(map(control.fontMetrics().horizontalAdvance, words))
        return longest > control.width() or control.heightForWidth(control.width()) > control.height()
    needed = control.sizeHint()
    return needed.width() > control.width() + 2 or needed.height() > control.height() + 2


def _titles(header):
    for section in range(header.count()):
        title = header.model().headerData(section, header.orientation())
        if (
            title
            and header.orientation() == Qt.Orientation.Horizontal
            and not header.isSectionHidden(section)
        ):
            yield section, str(title)


def _cells(view, parent):
    model = view.model()
    columns = range(1 if isinstance(view, QListView) else model.columnCount(parent))
    for row in range(min(model.rowCount(parent), _MOST_ROWS)):
        yield from (str(model.index(row, column, parent).data() or "") for column in columns)
        if isinstance(view, QTreeView):
            yield from _cells(view, model.index(row, 0, parent))


def _shown_texts(control):
    if isinstance(control, QHeaderView):
        return [title for _, title in _titles(control)]
    if isinstance(control, QAbstractItemView) and control.model():
        return _cells(control, QModelIndex())
    if isinstance(control, QComboBox):
        return [control.currentText(), *map(control.itemText, range(control.count()))]
    if isinstance(control, QTextEdit | QPlainTextEdit):
        return [] if control.accessibleName() in _VERBATIM else control.toPlainText().splitlines()
    if isinstance(control, DrawingView):
        return control.drawing.texts() if control.drawing else []
    return [control.text() if isinstance(control, QLineEdit) else _text(control)]


@cache
def _kinds():
    """Workloads and vulnerabilities. The templates name a workload "ramp", which is a plain word."""
    workloads = {workload.kind for workload in all_workloads() if workload.kind != workload.title}
    return (workloads | vulnerabilities().keys()) - {"ramp"}


@cache
def _keys():
    """Setting keys, patch kinds, study keys, finding codes, and the names of templates and series."""
    platforms = registry.all_platforms()
    return {
        *(spec.key.removesuffix(".*") for platform in platforms for spec in platform.settings),
        *(spec.kind for platform in platforms for spec in platform.patches),
        *(name for form in (Study, Role, Scenario) for name in form.model_fields if "_" in name),
        *caveats.KINDS,
        *(template.name for template in list_templates() if "-" in template.name),
        *(CPU, LOGON, RESPONSE, "unsaturated"),
        *_kinds(),
    }


def _bare_keys(control):
    """A key may follow its label in brackets. One that is an ordinary word counts only where a name would stand."""
    for text in _shown_texts(control):
        outside_brackets = re.sub(r"(?<=\S) \((?!study: )[^()]*\)", "", text)
        words = {*re.findall(r"\w+(?:[.-]\w+)+|\w+_\w+", outside_brackets), outside_brackets}
        names = {*re.findall(r"(?:^|  |: |; |'s |\()(\w+)(?= on |: | benchmark| \()", text)}
        names |= {*re.findall(r" on \S+ \((\w+)[,)]", text)}
        yield from (f"shows the bare key {key}" for key in sorted(words & _keys() | names & _kinds()))
