"""Simulated populations in the layout of QMSim's output. Its allele 2 is the one that other formats count."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.genetics import bits
from simlib.simulation import diversity
from simlib.simulation.breeding import BredPopulation
from simlib.simulation.design import BreedingDesign, Report, SimulationDesign
from simlib.simulation.genome import Genome
from simlib.simulation.population import Panel, Population
from simlib.simulation.selection import liability_blup
from simlib.simulation.theory import heterozygosities
from simlib.store import atomic

_SNP_CODES = (
    "Genotypes (0 = a1,a1; 2 = a2,a2; 3 = a1,a2; 4 = a2,a1; 5 = missing; "
    "The first allele is paternal and the second allele is maternal) ..."
)


class QmsimWriter:
    """Writes what `output` and each population's `reports` ask for. It must watch the breeding."""

    def __init__(self, design: SimulationDesign, genome: Genome, folder: Path, replicate: int) -> None:
        self.design, self.genome, self.folder, self.replicate = design, genome, folder, replicate
        self.loci_by_file = {"mrk": ("M", ~genome.is_qtl), "qtl": ("Q", genome.is_qtl)}
        self.seen: dict[str, dict[int, np.ndarray]] = {}  # of the population in hand, by item and generation

    def watch(self, plan: BreedingDesign, generation: int, haplotypes: np.ndarray) -> None:
        """Take from a generation's haplotypes what its reports need."""
        genome = self.genome
        for report in plan.reports:
            if generation not in _generations(report, plan):
                continue
            qtl = haplotypes[:, genome.snp_words :]
            if report.item == "qtl":
                value = qtl.copy()
            elif report.item == "allele_freq":
                value = np.zeros((2, len(genome.is_qtl)))  # of allele 2, and at the QTL of its homozygotes
                value[0] = diversity.frequencies(haplotypes, genome.columns)
                value[1, genome.is_qtl] = diversity.frequencies(qtl[0::2] & qtl[1::2], np.arange(genome.qtl))
            elif report.item == "ld":
                p = diversity.frequencies(haplotypes, genome.columns)
                common = ~genome.is_qtl & (np.minimum(p, 1 - p) >= report.maf)
                value = diversity.ld_decay(haplotypes, genome.columns[common], genome.places[common])
            else:
                continue
            self.seen.setdefault(report.item, {})[generation] = value

    def write_history(self, ancestors: np.ndarray) -> None:
        """The maps, and the summaries of the history."""
        output, past = self.design.output, self.design.history
        if "linkage_map" in output.files:
            for kind, (prefix, loci) in self.loci_by_file.items():
                self._write(f"lm_{kind}", _map(self.genome.take(loci), prefix))
        if "hp_stat" in output.files:
            p, rows = diversity.frequencies(ancestors, self.genome.columns), {}
            for kind, (_, loci) in self.loci_by_file.items():
                minor = pd.Series(np.minimum(p, 1 - p)[loci])
                rows[kind] = [
                    len(minor),
                    (minor > 0).sum(),
                    minor.mean(),
                    1 - (2 * minor * (1 - minor)).mean(),
                ]
            table = pd.DataFrame.from_dict(rows, "index", columns=["Loci", "Segregating", "MAF", "Homo"])
            self._summary("hp_stat", "The last historical generation", table.reset_index(names="Kind"))
        if output.homozygosity_every:
            columns = {}
            for kind, rate, start in zip(
                self.loci_by_file, past.mutation_rates, past.frequencies, strict=True
            ):
                expected = heterozygosities(past.effective_sizes, rate, 1 / 2 if start == "half" else 1 / 3)
                columns[f"Homo_{kind}"] = 1 - np.array(list(expected))
            table = pd.DataFrame(columns).reset_index(names="Gen")[:: output.homozygosity_every]
            self._summary("hp_homo", "Expected homozygosity in the history, from theory", table)

    def write_population(self, bred: BredPopulation) -> None:
        """The reports of a finished population, and the QTL effects."""
        plan, population, name = bred.plan, bred.population, bred.plan.name
        reports: dict[str, Report] = {report.item: report for report in plan.reports}
        animals, generation = population.animals, population.animals["generation"].to_numpy()
        if reports.keys() & {"data", "stat"}:
            animals = animals.assign(f=bred.herdbook.inbreeding(animals["number"].to_numpy()))
        if "ebv" in reports:
            animals = animals.assign(ebv=liability_blup(population, plan.blup_variance))
        for item, report in reports.items():
            covered, seen = np.isin(generation, list(_generations(report, plan))), self.seen.pop(item, {})
            if item == "data":
                self._write(f"{name}_data", _data(animals, covered))
            elif item == "stat":
                self._summary(f"{name}_stat", f"Population {name}", _statistics(animals[covered]))
            elif item == "markers" and population.panel:
                self._write(f"{name}_mrk", _genotypes(population.panel, covered, self.genome.snps, report))
            elif item == "qtl" and self.genome.qtl:
                qtl = np.vstack(list(seen.values()))
                panel = Panel(np.flatnonzero(covered), qtl[0::2], qtl[1::2])
                self._write(f"{name}_qtl", _genotypes(panel, covered, self.genome.qtl, report))
            elif item == "allele_freq":
                for kind, (prefix, loci) in self.loci_by_file.items():
                    self._write(f"{name}_freq_{kind}", _frequencies(population, seen, prefix, loci))
            elif item == "ld":
                rows = [
                    (g, 100 * d, r2)
                    for g in seen
                    for d, r2 in zip(diversity.LD_DISTANCES, seen[g], strict=True)
                ]
                heading = f"Pooled r2 of the markers with a minor allele frequency of at least {report.maf:g}"
                self._summary(f"{name}_ld_decay", heading, pd.DataFrame(rows, columns=["Gen", "cM", "r2"]))
        if (
            "allele_effect" in self.design.output.files
            and name == self.design.breeding.name
            and self.genome.qtl
        ):
            self._write("effect_qtl", _effects(population))

    def _summary(self, stem: str, heading: str, table: pd.DataFrame) -> None:
        """A table for people, in a layout of our own."""
        title = (
            " ".join(f"{self.design.output.title} ({heading})".split())
            if self.design.output.title
            else heading
        )
        self._write(
            stem, [f"# {title}", table.to_string(index=False, na_rep="---", float_format="{:.6f}".format)]
        )

    def _write(self, stem: str, lines: Iterable[str]) -> None:
        path = self.folder / f"{stem}_{self.replicate:03}.txt"
        with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(chain.from_iterable((line, "\n") for line in lines))


def _generations(report: Report, plan: BreedingDesign) -> set[int]:
    """A generation past the last stands for the last."""
    return {min(g, plan.generations) for g in report.generations or range(plan.generations + 1)}


def _data(animals: pd.DataFrame, covered: np.ndarray) -> Iterator[str]:
    sons, daughters = (
        np.bincount(young[["sire", "dam"]].to_numpy().ravel() + 1, minlength=len(animals) + 1)[1:]
        for young in (animals[animals["male"]], animals[~animals["male"]])
    )
    ebv = "ebv" in animals
    header = (
        "Progeny Sire    Dam     Sex  G   NMPrg NFPrg F        Homo     Phen      Res       Polygene  QTL"
    )
    yield header + "       Final_EBV" * ebv
    for a in animals.assign(sons=sons, daughters=daughters, recorded=animals["liability"].notna())[
        covered
    ].itertuples():
        record = f"{a.liability:+.6f} {a.liability - a.tbv:+.6f}" if a.recorded else "      --- +0.000000"
        yield (
            f"{a.Index + 1:<7} {a.sire + 1:<7} {a.dam + 1:<7} {'M' if a.male else 'F'}   {a.generation:<4} "
            f"{a.sons:<5} {a.daughters:<5} {a.f:.6f} {a.homozygosity:.6f} {record} "
            f"{a.polygene:+.6f} {a.tbv - a.polygene:+.6f}{f' {a.ebv:+.6f}' if ebv else ''}"
        )


def _statistics(animals: pd.DataFrame) -> pd.DataFrame:
    table = (
        animals.assign(female=~animals["male"])
        .groupby("generation")
        .agg(
            Males=("male", "sum"),
            Females=("female", "sum"),
            F=("f", "mean"),
            Homo=("homozygosity", "mean"),
            Phen=("liability", "mean"),
            Var_Phen=("liability", "var"),
            TBV=("tbv", "mean"),
            Var_TBV=("tbv", "var"),
        )
    )
    return table.reset_index(names="Gen")


def _genotypes(panel: Panel, covered: np.ndarray, loci: int, report: Report) -> Iterator[str]:
    yield f"ID      {_SNP_CODES if report.snp_code else 'Genotypes (paternal allele, maternal allele) ...'}"
    codes = bytes.maketrans(b"\0\1\2\3", b"0342")
    pairs = np.frombuffer(b"1 1 1 2 2 1 2 2 ", np.uint32)
    for k in np.flatnonzero(covered[panel.rows]):
        paternal, maternal = bits.unpack(np.stack([panel.paternal[k], panel.maternal[k]]), loci)
        calls = paternal + paternal + maternal
        text = calls.tobytes().translate(codes) if report.snp_code else pairs.take(calls).tobytes()[:-1]
        yield f"{panel.rows[k] + 1:<7} {text.decode()}"


def _frequencies(
    population: Population, seen: dict[int, np.ndarray], prefix: str, loci: np.ndarray
) -> Iterator[str]:
    yield f"ID       Gen Chr {'Var         ' if prefix == 'Q' else ' '}Allele:Freq ..."
    sizes, chromosomes = population.animals["generation"].value_counts(), population.genome.chromosome[loci]
    for generation, values in seen.items():
        (p, homozygous), n = values[:, loci], sizes[generation]
        variances = [""] * len(p)
        if prefix == "Q":
            of_counts = np.maximum(2 * p + 2 * homozygous - 4 * p**2, 0) * n / max(n - 1, 1)
            variances = [f" {variance:10.6f}" for variance in of_counts * population.effects**2]
        for k, (chromosome, variance, second) in enumerate(
            zip(chromosomes, variances, p.tolist(), strict=True)
        ):
            alleles = "   ".join(f"{allele}:{f:.6f}" for allele, f in ((1, 1 - second), (2, second)) if f)
            yield f"{prefix}{k + 1:<7} {generation:>3} {chromosome + 1:>3}{variance}    {alleles}"


def _map(loci: Genome, prefix: str) -> Iterator[str]:
    yield "ID          Chr    Position"
    for k, (chromosome, morgans) in enumerate(zip(loci.chromosome, loci.morgans, strict=True)):
        yield f"{prefix}{k + 1:<8} {chromosome + 1:>4} {100 * morgans:11.5f}"


def _effects(population: Population) -> Iterator[str]:
    """Allele effects whose plain sum is the QTL's part of the true breeding value."""
    chromosomes, effects = population.genome.chromosome[population.genome.is_qtl], population.effects
    shift = population.centre / (2 * len(effects))
    yield "ID      Chr   Allele:Effect ..."
    for k, (chromosome, effect) in enumerate(zip(chromosomes, effects, strict=True)):
        yield f"Q{k + 1:<6} {chromosome + 1:>3}     1:{-shift: .9f}   2:{effect - shift: .9f}"
