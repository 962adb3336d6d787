"""Small widgets that every page uses. None of them treats its text as markup."""

import html
from collections.abc import Callable, Sequence
from typing import TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QEnterEvent, QIcon, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from patchcost_ui.desktop.theme import Tone, icon

W = TypeVar("W", bound=QWidget)
B = TypeVar("B", bound=QBoxLayout)
Act = Callable[[], object]

STRETCH = None
"""Among the items of `row` and `column`: space that takes what is left."""


def tip(text: str) -> str:
    """Text for a tool tip, which Qt would otherwise read as HTML if it looked like it."""
    return f'<p style="white-space:pre-wrap">{html.escape(text)}</p>' if text else ""


def literal(text: str) -> str:
    """Text for a button, menu or tab, where Qt would otherwise take & for a shortcut."""
    return text.replace("&", "&&")


def named(widget: W, name: str) -> W:
    """Give a control the name that screen readers speak."""
    widget.setAccessibleName(name)
    return widget


def explained(widget: W, topic: str) -> W:
    """Name the part of the manual that F1 opens while the widget is on screen, such as `fleet.md#what-ifs`."""
    widget.setProperty("manual", topic)
    return widget


def restyle(widget: QWidget, name: str, value: object) -> None:
    """Set a property that the style sheet looks at."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


class Label(QLabel):
    """Plain text that the mouse can select. `scale` is relative to the normal font."""

    def __init__(
        self, text: str = "", tone: Tone = "text", *, wrap: bool = True, bold: bool = False, scale: float = 1
    ) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setWordWrap(wrap)
        self.setText(text)
        self.setProperty("tone", tone)
        if wrap:
            self.setMinimumWidth(40)  # or one long word would widen the window
        if bold or scale != 1:
            font = self.font()
            font.setBold(bold)
            font.setPointSizeF(font.pointSizeF() * scale)
            self.setFont(font)

    def set_tone(self, tone: Tone) -> None:
        restyle(self, "tone", tone)


class ShortLabel(Label):
    """One line, cut with an ellipsis where it does not fit."""

    def __init__(self, text: str = "", tone: Tone = "text", *, bold: bool = False, scale: float = 1) -> None:
        super().__init__(text, tone, wrap=False, bold=bold, scale=scale)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.detail = ""
        """Its tool tip. Without one, that is the whole of a text that was cut."""

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        shown = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, int(self.alignment()), shown)

    def setText(self, text: str) -> None:
        super().setText(" ".join(text.splitlines()))

    def enterEvent(self, event: QEnterEvent) -> None:
        cut = self.fontMetrics().horizontalAdvance(self.text()) > self.contentsRect().width()
        self.setToolTip(tip(self.detail or (self.text() if cut else "")))


class LongLabel(Label):
    """For paragraphs. Qt asks for a label's height dozens of times, and wraps the whole text for each answer."""

    def __init__(self) -> None:
        self._heights: dict[int, int] = {}
        self._wrapped = "", ""
        super().__init__()

    def heightForWidth(self, width: int) -> int:
        if (shown := (self.text(), self.font().key())) != self._wrapped:
            self._heights, self._wrapped = {}, shown
        if width not in self._heights:
            self._heights[width] = super().heightForWidth(width)
        return self._heights[width]


def heading(text: str, level: int = 1) -> Label:
    """Level 1 titles a page, 2 a section, and 3 a group."""
    return Label(text, bold=True, scale={1: 1.6, 2: 1.2, 3: 1}[level])


class Glyph(QWidget):
    """An icon by itself, sharp at any scale."""

    def __init__(self, picture: QIcon, size: int = 18) -> None:
        super().__init__()
        self._picture = picture
        self.setFixedSize(size, size)

    def set_icon(self, picture: QIcon) -> None:
        self._picture = picture
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._picture.paint(painter, self.rect())


def button(
    text: str, act: Act | None = None, icon_name: str = "", *, primary: bool = False, name: str = ""
) -> QPushButton:
    """Its accessible name is `name`, or else its text without a closing ellipsis."""
    made = named(QPushButton(literal(text)), name or text.rstrip("…"))
    made.setProperty("primary", primary)
    made.setAutoDefault(False)
    if icon_name:
        made.setIcon(icon(icon_name, "on_accent" if primary else "text"))
        made.setIconSize(QSize(22, 16))  # the spare width parts it from the text
    if act:
        made.clicked.connect(lambda: act())
    return made


def icon_button(name: str, act: Act, icon_name: str) -> QToolButton:
    made = named(QToolButton(), name)
    made.setIcon(icon(icon_name, "muted"))
    made.setIconSize(QSize(18, 18))
    made.setToolTip(tip(name))
    made.clicked.connect(lambda: act())
    return made


def _filled(box: B, items: Sequence[QWidget | QLayout | None], margin: int, spacing: int, grow: object) -> B:
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(spacing)
    for item in items:
        if item is STRETCH:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item, int(item is grow))
        else:
            box.addWidget(item, int(item is grow))
    return box


def row(
    *items: QWidget | QLayout | None, margin: int = 0, spacing: int = 8, grow: object = None
) -> QHBoxLayout:
    """`grow` is the item that takes the spare room."""
    return _filled(QHBoxLayout(), items, margin, spacing, grow)


def column(
    *items: QWidget | QLayout | None, margin: int = 0, spacing: int = 8, grow: object = None
) -> QVBoxLayout:
    return _filled(QVBoxLayout(), items, margin, spacing, grow)


def holder(layout: QLayout) -> QWidget:
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def card(layout: QLayout) -> QFrame:
    frame = QFrame()
    frame.setProperty("card", True)
    layout.setContentsMargins(14, 12, 14, 12)
    frame.setLayout(layout)
    return frame


def scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setWidgetResizable(True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(content)
    area.verticalScrollBar().setProperty("beside", True)
    for part in area.viewport(), content:  # so that it takes the colour of a card that holds it
        part.setAutoFillBackground(False)
    return area


def clear(layout: QLayout) -> None:
    """Remove and delete all that a layout holds."""
    while (item := layout.takeAt(0)) is not None:
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)
            inner.deleteLater()


TONE_ICONS: dict[Tone, str] = {
    "good": "check-circle",
    "warn": "alert",
    "bad": "close-octagon",
    "simulated": "flask-outline",
}


class Banner(QFrame):
    """A coloured strip with a message and buttons. It is hidden while it has no message."""

    def __init__(self, text: str = "", tone: Tone = "accent", *buttons: QWidget) -> None:
        super().__init__()
        self._glyph = Glyph(QIcon())
        self.label = LongLabel()
        self.setLayout(layout := row(self._glyph, self.label, *buttons, grow=self.label))
        layout.setContentsMargins(10, 7, 8, 7)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._tone = tone
        self._set(text)
        if not text:
            self.hide()

    def say(self, text: str, tone: Tone | None = None) -> None:
        self._tone = tone or self._tone
        self._set(text)
        self.setVisible(bool(text))

    def _set(self, text: str) -> None:
        self.label.setText(text)
        restyle(self, "banner", self._tone)
        if text:
            self._glyph.set_icon(icon(TONE_ICONS.get(self._tone, "information"), self._tone))


class SimulatedBanner(Banner):
    """For every screen that shows the practice lab. Hidden until `setVisible(True)`."""

    def __init__(self) -> None:
        super().__init__("Simulated: the practice lab's machines and numbers are made up.", "simulated")
        self.setAccessibleName("Simulated")
        self.hide()


class EmptyState(QWidget):
    """What a page shows in place of content: why it is empty, and buttons for what to do next."""

    def __init__(self, icon_name: str, title: str, text: str, *buttons: QWidget) -> None:
        super().__init__()
        self.title, self.text = heading(title, 2), Label(text, "muted")
        for label in self.title, self.text:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.text.setFixedWidth(440)
        glyph = row(STRETCH, Glyph(icon(icon_name, "muted"), 56), STRETCH)
        actions = row(STRETCH, *buttons, STRETCH)
        explanation = row(STRETCH, self.text, STRETCH)
        self.setLayout(column(STRETCH, glyph, self.title, explanation, actions, STRETCH, spacing=12))
