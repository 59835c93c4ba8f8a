"""Simulated populations in the layout of QMSim's output. Its allele 2 is the one that other formats count."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from simlib.genetics import bits
from simlib.simulation import alleles, diversity
from simlib.simulation.design import BreedingDesign, Report, SimulationDesign
from simlib.simulation.flock import Animals
from simlib.simulation.founder_pool import BredPopulation
from simlib.simulation.genome import Genome
from simlib.simulation.genome_design import HistoryDesign
from simlib.simulation.population import Panel, Population
from simlib.simulation.selection import liability_blup
from simlib.simulation.theory import heterozygosities
from simlib.store import write_lines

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

    def watch(self, plan: BreedingDesign, generation: int, animals: Animals) -> None:
        """Take from a generation's haplotypes what its reports need."""
        genome, haplotypes = self.genome, animals.haplotypes
        for report in plan.reports:
            if generation not in _generations(report, plan):
                continue
            qtl = haplotypes[:, genome.snp_words :]
            if report.item == "qtl":
                value = qtl.copy()
            elif report.item == "allele_freq":
                variances = _qtl_variances(
                    genome.take(genome.is_qtl), qtl, animals.flock.pool.traits.qtl.effects[:, 0]
                )
                value = np.append(diversity.frequencies(haplotypes, genome.columns), variances)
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
            minor, first = diversity.minor_frequencies(self.genome, ancestors), self.genome.first_bits
            homozygosity = np.add.reduceat(p**2, first) + (1 - np.add.reduceat(p, first)) ** 2
            for kind, (_, loci) in self.loci_by_file.items():
                own = pd.DataFrame({"minor": minor, "homozygosity": homozygosity})[loci[first]]
                rows[kind] = [len(own), (own["minor"] > 0).sum(), *own.mean()]
            table = pd.DataFrame.from_dict(rows, "index", columns=["Loci", "Segregating", "MAF", "Homo"])
            self._summary("hp_stat", "The last historical generation", table.reset_index(names="Kind"))
        if output.homozygosity_every:
            counts = self.design.genome.snp_alleles, self.design.genome.qtl_alleles
            kinds = zip(
                self.loci_by_file,
                counts,
                past.frequencies,
                past.mutation_rates,
                past.new_alleles,
                strict=True,
            )
            columns = {f"Homo_{own[0]}": _expected_homozygosity(past, *own[1:]) for own in kinds}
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
            animals = animals.assign(ebv=liability_blup(population, plan.blup_variance)["ebv"])
        for item, report in reports.items():
            covered, seen = np.isin(generation, list(_generations(report, plan))), self.seen.pop(item, {})
            if item == "data":
                self._write(f"{name}_data", _data(animals, covered))
            elif item == "stat":
                self._summary(f"{name}_stat", f"Population {name}", _statistics(animals[covered]))
            elif item == "markers" and population.panel:
                self._write(
                    f"{name}_mrk",
                    _genotypes(population.panel, covered, self.genome.take(~self.genome.is_qtl), report),
                )
            elif item == "qtl" and self.genome.qtl:
                qtl = np.vstack(list(seen.values()))
                panel = Panel(np.flatnonzero(covered), qtl[0::2], qtl[1::2])
                self._write(
                    f"{name}_qtl", _genotypes(panel, covered, self.genome.take(self.genome.is_qtl), report)
                )
            elif item == "allele_freq":
                for kind, (prefix, loci) in self.loci_by_file.items():
                    self._write(f"{name}_freq_{kind}", _frequencies(self.genome, seen, prefix, loci))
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
        write_lines(self.folder / f"{stem}_{self.replicate:03}.txt", lines)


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


def _expected_homozygosity(
    past: HistoryDesign, counts: list[int], kind: str, rate: float, renews: bool
) -> np.ndarray:
    """By generation. That of random frequencies at the start is the mean of many draws."""
    curves = []
    for count in counts:
        rng = None if kind == "half" else np.random.default_rng(0)
        start = (
            1
            - (alleles.frequencies(np.full(100_000, count), past.frequencies_per, rng) ** 2)
            .sum(axis=1)
            .mean()
        )
        curves.append(list(heterozygosities(past.effective_sizes, rate, start, np.inf if renews else count)))
    return 1 - np.mean(curves, axis=0)


def _genotypes(panel: Panel, covered: np.ndarray, loci: Genome, report: Report) -> Iterator[str]:
    """The codes of SNP have no room for a third allele."""
    count, first, marked = len(loci.is_qtl), loci.first_bits, loci.alleles
    is_coded = report.snp_code and len(first) == count
    yield f"ID      {_SNP_CODES if is_coded else 'Genotypes (paternal allele, maternal allele) ...'}"
    codes = bytes.maketrans(b"\0\1\2\3", b"0342")
    pairs = np.frombuffer(b"1 1 1 2 2 1 2 2 ", np.uint32)
    for k in np.flatnonzero(covered[panel.rows]):
        paternal, maternal = both = bits.unpack(np.stack([panel.paternal[k], panel.maternal[k]]), count)
        if len(first) < count:
            text = " ".join(map(str, (1 + np.add.reduceat(both * marked, first, axis=1)).T.ravel().tolist()))
        else:
            calls = paternal + paternal + maternal
            text = (
                calls.tobytes().translate(codes) if is_coded else pairs.take(calls).tobytes()[:-1]
            ).decode()
        yield f"{panel.rows[k] + 1:<7} {text}"


def _qtl_variances(qtl: Genome, haplotypes: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """Of each whole QTL's part in the breeding values."""
    first, count = qtl.first_bits, len(haplotypes) // 2
    sums, squares = np.zeros((2, len(first)))
    for block in np.split(haplotypes, range(512, len(haplotypes), 512)) if len(first) else ():
        copies = bits.unpack(block, len(effects))
        values = np.add.reduceat((copies[0::2] + copies[1::2]) * effects, first, axis=1)
        sums, squares = sums + values.sum(axis=0), squares + (values**2).sum(axis=0)
    return np.maximum(squares - sums**2 / count, 0) / max(count - 1, 1)


def _whole_loci(loci: Genome, values: np.ndarray) -> Iterator[tuple[int, int, list[float]]]:
    """Each one's number and chromosome, both from 1, and the values of its bits."""
    first, listed = loci.first_bits.tolist(), values.tolist()
    for k, (start, stop) in enumerate(pairwise([*first, len(listed)])):
        yield k + 1, loci.chromosome[start] + 1, listed[start:stop]


def _frequencies(genome: Genome, seen: dict[int, np.ndarray], prefix: str, loci: np.ndarray) -> Iterator[str]:
    yield f"ID       Gen Chr {'Var         ' if prefix == 'Q' else ' '}Allele:Freq ..."
    for generation, values in seen.items():
        p, variances = np.split(values, [len(loci)])
        for number, chromosome, later in _whole_loci(genome.take(loci), p[loci]):
            variance = f" {variances[number - 1]:10.6f}" if prefix == "Q" else ""
            listed = "   ".join(
                f"{k}:{f:.6f}" for k, f in enumerate([1 - sum(later), *later], 1) if f > 1e-12
            )
            yield f"{prefix}{number:<7} {generation:>3} {chromosome:>3}{variance}    {listed}"


def _map(loci: Genome, prefix: str) -> Iterator[str]:
    yield "ID          Chr    Position"
    for number, chromosome, (morgans, *_) in _whole_loci(loci, loci.morgans):
        yield f"{prefix}{number:<8} {chromosome:>4} {100 * morgans:11.5f}"


def _effects(population: Population) -> Iterator[str]:
    """Allele effects whose plain sum is the QTL's part of the true breeding value."""
    qtl = population.genome.take(population.genome.is_qtl)
    shift = population.centre[0] / (2 * len(qtl.first_bits))
    yield "ID      Chr   Allele:Effect ..."
    for number, chromosome, later in _whole_loci(qtl, population.effects[:, 0]):
        listed = "   ".join(f"{k}:{effect - shift: .9f}" for k, effect in enumerate([0, *later], 1))
        yield f"Q{number:<6} {chromosome:>3}     {listed}"
