"""FeatureSettingsOverride and its mask: from mitigations picked by name to the two numbers, and back.

Microsoft describes them in KB4072698 (servers) and KB4073119 (clients).
"""

from typing import Literal, Self

from pydantic import Field, model_validator
from pydantic.config import JsonDict

from patchcost.validation import Form

Edition = Literal["client", "server_2016", "server_2019", "server_later"]

SPECTRE_V2_OFF = 0x1
MELTDOWN_OFF = 0x2
STORE_BYPASS = 0x8
FULL_SET = 0x40
RETPOLINE = 0x400
SMT_OFF = 0x2000
BHI = 0x80_0000
RETBLEED = 0x100_0000
GDS_OFF = 0x200_0000
INCEPTION = 0x400_0000
MASK = SPECTRE_V2_OFF | MELTDOWN_OFF

MULTI_SESSION_SKU = 0xAF
"""PRODUCT_SERVERRDSH in the Windows SDK's winnt.h."""
SERVER_2022_BUILD = 20348

OFF_BY_DEFAULT: dict[Edition, int] = {
    "client": 0,
    "server_2016": SPECTRE_V2_OFF | MELTDOWN_OFF,
    "server_2019": SPECTRE_V2_OFF,
    # KB4072698 confirms this for 2022. For later servers, the preflight reads the default or refuses.
    "server_later": SPECTRE_V2_OFF,
}
_ADVANCED: JsonDict = {"advanced": True}


class Mitigations(Form):
    """What is left out stays as the edition ships it. Picking nothing removes both registry values."""

    spectre_v2: bool | None = Field(None, title="Spectre v2", description="Needs microcode")
    meltdown: bool | None = Field(None, title="Meltdown", description="Kernel VA shadowing; covers L1TF too")
    spec_store_bypass: bool = Field(False, title="Speculative store bypass", description="Needs microcode")
    mds: bool = Field(
        False,
        title="MDS, TAA, L1TF and MMIO",
        description="Microsoft's value 72, which also turns on the three above. Windows may have these on "
        "already, and 72 is then the same as 8. On AMD, full Spectre v2",
    )
    bhi: bool = Field(
        False,
        title="Branch history injection",
        json_schema_extra=_ADVANCED,
        description="Intel; needs Spectre v2 on",
    )
    retpoline: bool = Field(
        False,
        title="Retpoline",
        json_schema_extra=_ADVANCED,
        description="A cheaper Spectre v2 defence. It is on by default from 1809 where the CPU suits it, and "
        "leaving this unticked does not turn it off",
    )
    retbleed: bool = Field(
        False, title="Branch type confusion", json_schema_extra=_ADVANCED, description="AMD"
    )
    spec_rstack_overflow: bool = Field(
        False, title="Inception", json_schema_extra=_ADVANCED, description="AMD"
    )
    gather_data_sampling: bool = Field(
        True, title="Downfall", json_schema_extra=_ADVANCED, description="Intel; on wherever microcode is"
    )
    smt_off: bool = Field(False, title="Turn SMT off", description="Halves the logical processors")

    @model_validator(mode="after")
    def _windows_can_do_it(self) -> Self:
        label = {name: f"'{field.title}' ({name})" for name, field in type(self).model_fields.items()}
        for name in "spectre_v2", "meltdown":
            if self.mds and getattr(self, name) is False:
                raise ValueError(
                    f"Windows has no value for {label['mds']} with {label[name]} off. Leave one of them out"
                )
        for name in self.built_on_spectre_v2:
            if self.spectre_v2 is False:
                raise ValueError(
                    f"{label[name]} is part of the Spectre v2 mitigation, so {label['spectre_v2']} must be on"
                )
        return self

    @property
    def built_on_spectre_v2(self) -> list[str]:
        return [
            name for name in ("bhi", "retpoline", "retbleed", "spec_rstack_overflow") if getattr(self, name)
        ]


def edition_of(product_type: int, build: int, sku: int | None = None) -> Edition:
    """`product_type` and `sku` are Win32_OperatingSystem's. A workstation's product type is 1."""
    # Multi-session Windows 10 and 11 call themselves servers, and 1809 and 24H2 share a server's build
    # (https://learn.microsoft.com/azure/virtual-desktop/windows-10-multisession-faq).
    if product_type == 1 or sku == MULTI_SESSION_SKU or 19041 <= build < 20348 or 22000 <= build < 25398:
        return "client"
    if build < 17763:
        return "server_2016"
    return "server_2019" if build < 20348 else "server_later"


def left_to_default(picked: Mitigations) -> list[str]:
    """The mitigations whose bit must be written although the admin did not decide it."""
    if picked == Mitigations() or picked.mds:
        return []
    undecided = {
        "spectre_v2": picked.spectre_v2 is None and not picked.built_on_spectre_v2,
        "meltdown": picked.meltdown is None,
    }
    return [name for name, left in undecided.items() if left]


def compose(picked: Mitigations, edition: Edition) -> tuple[int, int] | None:
    """The override and its mask, or None where both values should be absent."""
    if picked == Mitigations():
        return None
    override = 0
    for name, off in ("spectre_v2", SPECTRE_V2_OFF), ("meltdown", MELTDOWN_OFF):
        if name in left_to_default(picked):
            override |= OFF_BY_DEFAULT[edition] & off
        elif getattr(picked, name) is False:
            override |= off
    for wanted, bits in (
        (picked.spec_store_bypass, STORE_BYPASS),
        (picked.mds, FULL_SET | STORE_BYPASS),
        (picked.bhi, BHI),
        (picked.retpoline, RETPOLINE),
        (picked.retbleed, RETBLEED | FULL_SET),
        (picked.spec_rstack_overflow, INCEPTION | FULL_SET),
        (not picked.gather_data_sampling, GDS_OFF),
        (picked.smt_off, SMT_OFF),
    ):
        override |= bits if wanted else 0
    return override, MASK | (override & RETPOLINE)


def demanded(override: int | None, mask: int | None) -> dict[str, bool]:
    """What stored values ask for: on or off, by name. What they leave to Windows is absent."""
    if override is None or mask is None:
        return {}
    wanted = {"spec_store_bypass": bool(override & STORE_BYPASS)}
    for name, off in ("spectre_v2", SPECTRE_V2_OFF), ("meltdown", MELTDOWN_OFF):
        if mask & off:
            wanted[name] = not override & off
    for name, bits in (
        ("mds", FULL_SET | STORE_BYPASS),
        ("l1tf", FULL_SET | STORE_BYPASS),
        ("mmio_stale_data", FULL_SET | STORE_BYPASS),
        ("bhi", BHI),
        ("retpoline", RETPOLINE),
        ("retbleed", RETBLEED),
        ("spec_rstack_overflow", INCEPTION),
        ("smt_off", SMT_OFF),
    ):
        if override & bits == bits:
            wanted[name] = True
    if override & GDS_OFF:
        wanted["gather_data_sampling"] = False
    return wanted


def presets() -> list[tuple[str, dict[str, bool]]]:
    both = {"spectre_v2": True, "meltdown": True}
    return [
        ("As the edition ships (no registry values)", {}),
        ("Spectre v2 and Meltdown off (3)", {"spectre_v2": False, "meltdown": False}),
        ("Meltdown only (1)", {"spectre_v2": False, "meltdown": True}),
        ("Spectre v2 only (2)", {"spectre_v2": True, "meltdown": False}),
        ("Spectre v2 and Meltdown (0)", both),
        ("Those and speculative store bypass (8)", {**both, "spec_store_bypass": True}),
        ("Those and MDS, TAA, L1TF and MMIO (72)", {"mds": True}),
        ("The same, which also turns SMT off (8264)", {"mds": True, "smt_off": True}),
        ("72 and branch history injection (8388680)", {"mds": True, "bhi": True}),
    ]
