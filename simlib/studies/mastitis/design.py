"""The settings of a sire-daughter population. The defaults follow Parker Gaddis et al. (2015)."""

from pydantic import Field

from simlib.errors import InputError
from simlib.simulation.design import SimulationDesign
from simlib.simulation.section import Section


class DairyDesign(Section):
    sires: int = Field(default=10_549, ge=2, le=200_000)
    """Sires with recorded daughters."""
    genotyped: int = Field(default=7_883, ge=2)
    """Of those: the proven sires, and others at random."""
    records: int = Field(default=97_310, ge=1, le=20_000_000)
    """Daughters, each with one record of mastitis and of somatic cell score."""
    training_records: int = Field(default=79_147, ge=1)
    """Of those, the records before split_year."""
    proven_sires: int = Field(default=177, ge=10)
    """Sires with at least least_daughters. They make up the restricted data, and breed the bulls."""
    proven_records: int = Field(default=26_510, ge=1)
    """Their daughters."""
    proven_training_records: int = Field(default=23_753, ge=1)
    """Of those, the records before split_year."""
    least_daughters: int = Field(default=15, ge=2)
    """The daughter restriction."""
    first_year: int = 1999
    """Records start in the middle of this year. A year has four seasons."""
    split_year: int = 2009
    """The first year of the validation data."""
    last_year: int = 2012
    """Records end in the middle of this year."""
    herd_years: int = Field(default=2_210, ge=2)
    """Herd-years, of unequal size."""
    snps: int = Field(default=37_506, ge=1)
    """The ordinary panel: an evenly spaced part of the dense one."""
    dense_snps: int = Field(default=281_868, ge=1)
    """The proven sires' dense panel, chosen from those of genome.snps that reach panel_maf."""
    panel_maf: float = Field(default=0.05, ge=0, lt=0.5)
    """The least minor allele frequency of a panel's SNP, in the base population."""
    herd_year_variance: float = Field(default=0.43, gt=0)
    """Of the liability, whose residual variance is 1. trait.heritability sets its sire variance."""
    cell_score_sire_variance: float = Field(default=0.05, gt=0)
    """A quarter of the cell score's genetic variance."""
    cell_score_herd_year_variance: float = Field(default=0.52, gt=0)
    """Of the cell score."""
    cell_score_residual_variance: float = Field(default=1.62, gt=0)
    """Of the cell score. Like that of mastitis, it includes three quarters of the genetic variance."""
    genetic_correlation: float = Field(default=0.63, gt=-1, lt=1)
    """Between the liability and the cell score, in the base population."""
    herd_year_correlation: float = Field(default=0.1, gt=-1, lt=1)
    """Our choice; the paper gives none."""
    residual_correlation: float = Field(default=0.2, gt=-1, lt=1)
    """Our choice; the paper gives none."""
    year_season_sd: float = Field(default=0.1, ge=0)
    """Of the year-season effects on each trait. Our choice."""

    def covariances(self, heritability: float) -> dict[str, tuple[float, float, float]]:
        """The sire model's components: variance of the liability, covariance, variance of the cell score."""
        sire = heritability * (self.herd_year_variance + 1) / (4 - heritability)
        parts = {
            "genetic": (sire, self.genetic_correlation, self.cell_score_sire_variance),
            "herd_year": (
                self.herd_year_variance,
                self.herd_year_correlation,
                self.cell_score_herd_year_variance,
            ),
            "residual": (1.0, self.residual_correlation, self.cell_score_residual_variance),
        }
        return {name: (a, r * (a * b) ** 0.5, b) for name, (a, r, b) in parts.items()}

    def check(self, design: SimulationDesign) -> None:
        """Refuse a population that cannot exist, naming the settings."""
        others, their_records = self.sires - self.proven_sires, self.records - self.proven_records
        rules = {
            "dairy.genotyped must lie from dairy.proven_sires to dairy.sires": (
                self.proven_sires <= self.genotyped <= self.sires
            ),
            "dairy.proven_records must give each of dairy.proven_sires dairy.least_daughters": (
                self.proven_records >= self.proven_sires * self.least_daughters
            ),
            "dairy.records must give each unproven sire a daughter, and fewer than dairy.least_daughters": (
                0 < others <= their_records <= others * (self.least_daughters - 1)
            ),
            "dairy.proven_training_records must be below dairy.proven_records": (
                self.proven_training_records < self.proven_records
            ),
            "dairy.training_records must leave the unproven sires records on both sides of the split": (
                0 < self.training_records - self.proven_training_records < their_records
            ),
            "dairy.split_year must come after dairy.first_year, and not after dairy.last_year": (
                self.first_year < self.split_year <= self.last_year
            ),
            "dairy.herd_years must give each year a herd": self.herd_years > self.last_year - self.first_year,
            "dairy.dense_snps must lie from dairy.snps to genome.snps": (
                self.snps <= self.dense_snps <= design.genome.snps
            ),
            "history.sizes must end with at least twice dairy.proven_sires, to supply founders": (
                design.history.sizes[-1][1] >= 2 * self.proven_sires
            ),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise InputError(broken[0])
