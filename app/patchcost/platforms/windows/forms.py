"""What an admin fills in for a Windows machine: how to reach it, its VBS, and which updates to install."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from patchcost.transports.kerberos import Authentication
from patchcost.transports.ssh_config import SshOptions
from patchcost.validation import Form

Transport = Literal["auto", "ssh", "winrm", "winrm_http", "hypervisor"]


class Options(SshOptions):
    transport: Transport = Field(
        "auto",
        title="Connect by",
        description="Automatic takes SSH or WinRM over HTTPS, whichever answers, and goes through the hypervisor "
        "to a VM that has no address. WinRM over HTTP encrypts, but only Kerberos proves who the server is",
    )
    authentication: Authentication = Field(
        "auto",
        title="WinRM authentication",
        json_schema_extra={"advanced": True},
        description="Automatic takes Kerberos where it can, and otherwise NTLM",
    )
    kerberos_name: str = Field(
        "",
        title="Name in the domain",
        json_schema_extra={"advanced": True},
        description="For Kerberos, where the address is not that name",
    )
    speculation_control: str = Field(
        "",
        title="SpeculationControl.psm1",
        json_schema_extra={"advanced": True},
        description="Microsoft's module on this computer, for a machine that lacks it. A host's serves its VMs",
    )


class Vbs(Form):
    """What is left out stays as the machine was found."""

    enabled: bool | None = Field(
        None, title="Virtualization-based security", description="Off also turns the two below off"
    )
    memory_integrity: bool | None = Field(None, title="Memory integrity", description="HVCI; turns VBS on")
    credential_guard: bool | None = Field(None, title="Credential Guard", description="Turns VBS on")

    @model_validator(mode="after")
    def _services_need_vbs(self) -> Self:
        if self.enabled is False and (self.memory_integrity or self.credential_guard):
            raise ValueError(
                "Memory integrity and Credential Guard need VBS, "
                "so 'Virtualization-based security' (enabled) cannot be off"
            )
        return self

    @property
    def wanted(self) -> dict[str, bool]:
        """What must run and what must not, by the name of its fact."""
        services = {"memory_integrity": self.memory_integrity, "credential_guard": self.credential_guard}
        if self.enabled is False:
            return dict.fromkeys(("vbs", *services), False)
        picked = {"vbs": True if any(services.values()) else self.enabled, **services}
        return {fact: on for fact, on in picked.items() if on is not None}


class Update(Form):
    files: list[Path] = Field(
        min_length=1, title="MSU or CAB files", description="In order: a servicing stack update goes first"
    )
    expect_build: str = Field(
        "",
        pattern=r"^(\d{4,5}\.\d{1,6})?$",
        title="Build afterwards",
        description="Such as 17763.503. A cumulative update's own revision is checked anyway",
    )
    set_quality_compat: bool = Field(
        False,
        title="Set the QualityCompat key",
        description="Declares that the antivirus, if there is one, works with the updates of 2018",
    )
    copy_from: str = Field(
        "",
        title="Copy from",
        json_schema_extra={"advanced": True},
        description="A folder, drive or share with the same files that the machine can read, to spare the upload",
    )
    timeout_s: float = Field(
        7200, gt=0, title="Longest installation (s)", json_schema_extra={"advanced": True}
    )


class WindowsUpdate(Form):
    kbs: list[
        Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^([Kk][Bb])?[0-9]{6,8}$")]
    ] = Field(min_length=1, title="KB numbers", description="Such as KB5022291, in the order to install them")
    source: Literal["configured", "windows_update", "wsus"] = Field(
        "configured", title="From", description="A machine that is set up for WSUS uses it by default"
    )
    expect_build: str = Field(
        "",
        pattern=r"^(\d{4,5}\.\d{1,6})?$",
        title="Build afterwards",
        description="Such as 20348.1487. A cumulative update's own revision is checked anyway",
    )
    timeout_s: float = Field(
        7200, gt=0, title="Longest installation (s)", json_schema_extra={"advanced": True}
    )

    @property
    def kb_numbers(self) -> list[str]:
        return list(dict.fromkeys("KB" + kb.upper().removeprefix("KB") for kb in self.kbs))
