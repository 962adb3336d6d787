"""An inventory whose hosts start folded. What is acted on is what looks selected."""

import csv
from dataclasses import replace

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from patchcost.model.machine import Machine
from patchcost.operations.editing import remove_machines
from tests.lab.controls import LEFT

HOSTS = [Machine(f"esx{n}", "host", "", parent="vdi") for n in (1, 2, 3)]
VMS = {
    f"vm{n}": Machine(f"vm{n}", "vm", "", parent=f"esx{min(n // 3 + 1, 3)}", facts={"cores": n + 1})
    for n in range(200)
}
"""Three each on esx1 and esx2, and the rest on esx3."""
FOLDED = ["vdi", "esx1", "esx2", "esx3"]


@pytest.fixture(autouse=True)
def _inventory(lab):
    lab.inventory.save([Machine("vdi", "cluster", ""), *HOSTS, *VMS.values()])


@pytest.fixture
def tree(_inventory, admin):
    admin.go("Inventory")
    return admin.find("Machines")


def unfolded(tree):
    """By name, without unfolding anything as `Admin.rows` does."""
    items, item = {}, tree.topLevelItem(0)
    while item:
        items[item.text(0)], item = item, tree.itemBelow(item)
    return items


def click(tree, name, keys=Qt.KeyboardModifier.NoModifier):
    QTest.mouseClick(tree.viewport(), LEFT, keys, tree.visualItemRect(unfolded(tree)[name]).center())


def click_arrow(tree, name):
    area = tree.visualItemRect(unfolded(tree)[name])
    QTest.mouseClick(tree.viewport(), LEFT, pos=QPoint(area.left() - 8, area.center().y()))


def click_heading(header, place):
    point = QPoint(header.sectionViewportPosition(place) + 12, header.height() // 2)
    QTest.mouseClick(header.viewport(), LEFT, pos=point)


def acted_on(admin):
    admin.menu("Copy the names")
    return sorted(QApplication.clipboard().text().split())


def assert_selected(admin, tree, *names):
    looks_selected = [name for name, item in unfolded(tree).items() if item.isSelected()]
    assert sorted(looks_selected) == acted_on(admin) == sorted(names)


def read_again(admin):
    admin.window.context.inventory_changed.emit()
    admin.settle()


def test_rows_are_made_when_the_mouse_or_a_key_unfolds_their_host(admin, tree):
    assert list(unfolded(tree)) == FOLDED
    assert unfolded(tree)["esx3"].childCount() == 0
    click(tree, "vdi")
    QTest.keyClick(tree, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    assert_selected(admin, tree, *FOLDED)
    click_arrow(tree, "esx1")
    click(tree, "esx2")
    QTest.keyClick(tree, Qt.Key.Key_Right)
    assert list(unfolded(tree)) == ["vdi", "esx1", "vm0", "vm1", "vm2", "esx2", "vm3", "vm4", "vm5", "esx3"]
    click(tree, "vm1")
    click_heading(tree.header(), 0)
    assert list(unfolded(tree)) == ["vdi", "esx3", "esx2", "vm5", "vm4", "vm3", "esx1", "vm2", "vm1", "vm0"]
    assert_selected(admin, tree, "vm1")
    click(tree, "vdi")
    QTest.keyClick(tree, Qt.Key.Key_Asterisk)
    assert unfolded(tree).keys() == {*FOLDED, *VMS}


def test_a_folded_host_follows_the_inventory_and_the_columns_and_is_exported(admin, tree, lab, tmp_path):
    admin.menu("Cores")
    remove_machines(lab.inventory, lab.secrets, ["vm4"])
    read_again(admin)
    lab.inventory.save([replace(VMS["vm0"], parent="esx2")])
    read_again(admin)
    lab.inventory.save([replace(VMS["vm3"], facts={"cores": 64})])
    read_again(admin)
    click_arrow(tree, "esx2")
    cores = [tree.headerItem().text(place) for place in range(tree.columnCount())].index("Cores")
    vms = {name: item.text(cores) for name, item in unfolded(tree).items() if name in VMS}
    assert vms == {"vm0": "1", "vm3": "64", "vm5": "6"}
    click(tree, "esx1")
    admin.menu("Export these")
    admin.choose_file(tmp_path / "host.csv")
    admin.settle()
    with open(tmp_path / "host.csv", encoding="utf-8-sig") as file:
        assert [row["Name"] for row in csv.DictReader(file)] == ["esx1", "vm1", "vm2"]


def test_a_selected_vm_never_lies_in_a_folded_host(admin, tree, lab):
    admin.tab("View", "Vulnerabilities")
    admin.select("Vulnerabilities", "vm1", "vm2")
    admin.tab("View", "Machines")
    assert_selected(admin, tree, "vm1", "vm2")
    lab.inventory.save([replace(VMS["vm1"], parent="esx2")])
    read_again(admin)
    assert_selected(admin, tree, "vm1", "vm2")

    admin.fill({"Search the inventory": "vm19"})
    click(tree, "vm190")
    click(tree, "vm191", Qt.KeyboardModifier.ControlModifier)
    admin.fill({"Search the inventory": ""})
    assert_selected(admin, tree, "vm190", "vm191")


def test_folding_a_row_deselects_what_is_in_it(admin, tree):
    click_arrow(tree, "esx1")
    click(tree, "esx2")
    click(tree, "vm1", Qt.KeyboardModifier.ControlModifier)
    click_arrow(tree, "esx1")
    assert_selected(admin, tree, "esx2")
    click_heading(tree.header(), 0)
    assert unfolded(tree).keys() == {*FOLDED}
    click_arrow(tree, "esx1")
    click(tree, "vm1")
    click_arrow(tree, "vdi")
    assert not admin.find("Cold boot").isEnabled()


def test_sorting_the_vulnerabilities_keeps_the_selection(admin, tree):
    admin.tab("View", "Vulnerabilities")
    admin.select("Vulnerabilities", "vm1", "esx2")
    grid = admin.find("Vulnerabilities")
    for _ in range(2):
        click_heading(grid.horizontalHeader(), 0)
        looks_selected = sorted(index.data() for index in grid.selectionModel().selectedRows())
        assert looks_selected == acted_on(admin) == ["esx2", "vm1"]
    assert grid.model().index(0, 0).data() == "vm199"
