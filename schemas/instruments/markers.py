"""Imaging and fluid markers."""

from typing import Literal

from nigra.schemas.concept import Concept, total


def _binding_ratios(prefix: str, reference: str) -> dict[str, Concept]:
    return {
        f"{prefix}_{region}_{side}": Concept(
            description=f"DaTscan binding ratio, {side} {region}, against {reference}",
            minimum=-1,
            maximum=10,
            worse="lower",
            sitting=f"DaTscan against {reference}",
        )
        for region in ("caudate", "putamen")
        for side in ("left", "right")
    }


# The two references give different numbers, so they are never pooled.
SBR = _binding_ratios("sbr", "the occipital lobe")
SBR_WHITE_MATTER = _binding_ratios("sbr_cwm", "white matter")


def _csf(analyte: str, worse: Literal["higher", "lower"]) -> Concept:
    return Concept(description=f"CSF {analyte}", unit="pg/mL", minimum=0, worse=worse)


CONCEPTS = {
    **SBR,
    "sbr_striatum": total("DaTscan binding ratio, striatum", SBR, (-1, 10), worse="lower", rule="mean"),
    **SBR_WHITE_MATTER,
    "sbr_cwm_striatum": total(
        "DaTscan binding ratio, striatum, against white matter", SBR_WHITE_MATTER, (-1, 10), worse="lower", rule="mean"
    ),
    "csf_alpha_synuclein": _csf("alpha-synuclein", "lower"),
    "csf_abeta42": _csf("amyloid beta 1-42", "lower"),
    "csf_total_tau": _csf("total tau", "higher"),
    "csf_phospho_tau": _csf("phosphorylated tau", "higher"),
    "csf_nfl": _csf("neurofilament light", "higher"),
    "serum_nfl": Concept(description="Serum neurofilament light", unit="pg/mL", minimum=0, worse="higher"),
    "apoe_e4": Concept(description="Copies of APOE e4", minimum=0, maximum=2, step=1),
    "csf_haemoglobin": Concept(description="CSF haemoglobin, a sign of blood in the sample", unit="ng/mL", minimum=0),
    "csf_seed_amplification": Concept(description="Alpha-synuclein seeding: 1 positive", minimum=0, maximum=1, step=1),
}
