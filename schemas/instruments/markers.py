"""Imaging and fluid markers."""

from typing import Literal

from nigra.schemas.concept import Concept, total

SBR = {
    f"sbr_{region}_{side}": Concept(
        description=f"DaTscan binding ratio, {side} {region}", minimum=-1, maximum=10, worse="lower", sitting="DaTscan"
    )
    for region in ("caudate", "putamen")
    for side in ("left", "right")
}


def _csf(analyte: str, worse: Literal["higher", "lower"]) -> Concept:
    return Concept(description=f"CSF {analyte}", unit="pg/mL", minimum=0, worse=worse)


CONCEPTS = {
    **SBR,
    "sbr_striatum": total("DaTscan binding ratio, striatum", SBR, (-1, 10), worse="lower", rule="mean"),
    "csf_alpha_synuclein": _csf("alpha-synuclein", "lower"),
    "csf_abeta42": _csf("amyloid beta 1-42", "lower"),
    "csf_total_tau": _csf("total tau", "higher"),
    "csf_phospho_tau": _csf("phosphorylated tau", "higher"),
}
