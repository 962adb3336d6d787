"""Choosing clusters and forecasting, through the real window. All machines and their demand are made up."""

from patchcost.fleet.choice import Fleet, read_fleet
from patchcost.fleet.loads import keep_fleet
from patchcost.operations.practice_vdi import add_practice_vdi
from patchcost.runs.notes import read_notes, update_notes
from tests.lab.demand_fleet import add_cluster, add_history, working_days
from tests.lab.made_up_briefs import density_run
from tests.lab.made_up_runs import ramp_study

TABS = "Parts of the fleet"


def says(admin, name, text):
    admin.wait(lambda: text in admin.text(name), text)


def test_from_choosing_a_cluster_to_a_what_if(lab, admin):
    from PySide6.QtCore import Qt

    add_cluster(lab, "Lab", 2)
    add_history(lab, add_cluster(lab, "VDI", 10), cpu_pct=working_days(60))
    admin.go("Fleet")
    admin.tab(TABS, "Forecast")
    admin.click("Choose clusters")
    admin.settle()
    admin.find("Clusters to choose from").item(1).setCheckState(Qt.CheckState.Checked)
    admin.fill({"Target utilisation (%)": 0.8})
    admin.click("Save this fleet")
    says(admin, "The fleet", "Did you mean 80?")
    admin.fill({"Target utilisation (%)": 80, "Price per host": 9000})
    admin.click("Save this fleet")
    says(admin, "The fleet", "Saved: VDI, with 10 hosts.")
    assert not read_fleet(lab.home).missing_hosts_off

    admin.tab(TABS, "Forecast")
    admin.fill({"Or type a loss (%)": 40})
    says(admin, "Answer", "needs 3 more hosts, for 27,000")
    chart = admin.find("Chart of Demand and capacity (% of today's CPU)")
    assert [line.y.max() for line in chart.lines] == [60, 80, 48]
    assert "Needed anyway" in admin.find("Forecast by cluster").table.columns
    admin.fill({"Growth in demand (%)": 50})
    says(admin, "Answer", "needs 7 more hosts")
    assert (chart.lines[0].y.max(), read_fleet(lab.home).growth_pct) == (90, 0)
    admin.fill({"Spare hosts per cluster (N+1)": "many"})
    assert not chart.isVisible()
    admin.fill({"Spare hosts per cluster (N+1)": 1, "A host with no reading": "Was off"})
    admin.click("Save these figures")
    admin.wait(lambda: read_fleet(lab.home).growth_pct == 50, "the kept figures")
    assert read_fleet(lab.home).missing_hosts_off


def test_the_fleet_cannot_be_saved_before_it_has_been_read(lab, admin):
    add_practice_vdi(lab.inventory)
    stored = read_fleet(lab.home)
    admin.go("Fleet")
    admin.tab(TABS, "Clusters")
    admin.click("Save this fleet")
    says(admin, "The fleet", "Saved: practice-vdi")
    assert read_fleet(lab.home) == stored


def test_a_runs_own_edit_keeps_unequal_hosts_and_can_follow_the_fleet_again(lab, admin):
    from dataclasses import replace

    from tests.desktop.test_results import show

    first, *_ = add_cluster(lab, "VDI", 4)
    lab.inventory.save([replace(first, facts=first.facts | {"cores": 16})])
    keep_fleet(lab.home, Fleet(clusters=["VDI"]))
    store = ramp_study(lab.home)
    update_notes(store.folder, sizing={})
    show(admin, store, "Hosts")
    admin.fill({"Spare hosts per cluster (N+1)": 1})
    kept = admin.wait(lambda: read_notes(store.folder).sizing, "the run's own figures")
    assert kept["clusters"][0]["cpu_sizes"] == [1, 2, 2, 2]
    admin.click("Follow the fleet")
    admin.wait(lambda: not read_notes(store.folder).sizing, "the fleet's figures")


def test_a_brief_has_the_what_ifs_on_screen_and_published_figures_are_a_source(lab, admin):
    add_history(lab, add_cluster(lab, "VDI", 10), cpu_pct=working_days(60))
    keep_fleet(lab.home, Fleet(clusters=["VDI"], target_pct=80))
    admin.go("Fleet")
    admin.tab(TABS, "Forecast")
    says(admin, "Problem", "Choose a run")
    assert not admin.all("Write a brief")[0].isEnabled()
    admin.fill({"Take the loss from": "published:mds", "Growth in demand (%)": 30})
    says(admin, "Answer", "From other people's numbers. Patches and the SCAv1 scheduler needs 6 more hosts")
    admin.click("Write a brief")
    says(admin, "The brief's answer", "By other people's numbers, the options need 2 to 6 more hosts")


def test_a_result_leads_to_its_own_forecast_and_not_the_newest_runs(lab, admin):
    from tests.desktop.test_results import show

    add_cluster(lab, "VDI", 10)
    keep_fleet(lab.home, Fleet(clusters=["VDI"]))
    older = ramp_study(lab.home)
    density_run(lab.home, {"Newer": 80})
    show(admin, older, "Hosts")
    admin.click("See the forecast")
    says(admin, "Basis", older.info.id)


def test_from_an_rvtools_file_to_an_estimate_and_its_study(admin, tmp_path):
    rows = [f"esx{number}.example,prod,VMware ESXi 7.0.3 build-21424296,32,80,50" for number in range(10)]
    (path := tmp_path / "vHost.csv").write_text(
        "\n".join(["Host,Cluster,ESX Version,# Cores,CPU usage %,Memory usage %", *rows])
    )
    admin.click("Get a first estimate")
    admin.fill({"Flaw": "mds"})
    says(admin, "Estimate", "Choose clusters to see that in hosts")
    admin.click("Go to the inventory")
    admin.click("Import")
    admin.choose_file(path)
    admin.settle()
    if admin.dialog:
        admin.dialog.accept()
    admin.go("Fleet")
    admin.wait(lambda: not admin.all("No hosts"), "the clusters")
    admin.fill({"Clusters to estimate for": "prod"})
    says(
        admin,
        "Estimate",
        "by other people's numbers, a host loses 16 to 38% of its users. The fleet of 10 hosts",
    )
    says(admin, "Estimate", "would need 1 to 5 more hosts")
    admin.wait(lambda: "one moment" in admin.on_screen(), "the caveat")
    admin.click("Open the study")
    admin.wait(lambda: admin.window.place == "studies", "the study")


def test_no_brief_is_written_from_a_what_if_that_has_been_typed_over(lab, admin):
    add_history(lab, add_cluster(lab, "VDI", 10), cpu_pct=working_days(60))
    keep_fleet(lab.home, Fleet(clusters=["VDI"], target_pct=80))
    admin.go("Fleet")
    admin.tab(TABS, "Forecast")
    admin.find("Or type a loss (%)")
    admin.fill({"Or type a loss (%)": 40})
    says(admin, "Answer", "needs 3 more hosts")
    brief = admin.find("Write a brief")
    admin.find("Price per host").setText("2,000")
    assert not brief.isEnabled()
    says(admin, "Answer", "needs 3 more hosts, for 6,000")
    assert brief.isEnabled()
