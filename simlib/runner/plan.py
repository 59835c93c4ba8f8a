"""The jobs that a study still needs in a folder, and what they will cost."""

import json
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from simlib.runner.costs import Cost, costs
from simlib.runner.scenarios import Scenario, Study
from simlib.runner.stages import FILES, INPUTS, JOB_FILE, STAGES, stage_job, stage_key
from simlib.store import atomic

Job = tuple[str, str, int]  # stage, key, replicate
BUNDLE_SECONDS = 600  # of work in one Slurm job, if the queue's slots are still all filled


@dataclass(frozen=True, eq=False)
class Plan:
    """A file's name holds its settings and code, and a file is whole or absent. So what exists is done."""

    study: Study
    folder: Path
    _costs: dict[str, dict[str, Cost]] = field(default_factory=dict)

    @cached_property
    def _by_key(self) -> dict[str, tuple[Scenario, dict[str, str]]]:
        keyed = [(s, {stage: stage_key(s, stage) for stage in STAGES}) for s in self.study.feasible]
        return {key: (scenario, keys) for scenario, keys in keyed for key in keys.values()}

    @cached_property
    def replicates(self) -> list[Job]:
        """The last job of each. Scenarios with the same settings share theirs."""
        keys = [(stage_key(scenario, "validation"), scenario.settings) for scenario in self.study.feasible]
        return sorted({("validation", key, n) for key, settings in keys for n in settings.replicate_numbers})

    def scenario(self, key: str) -> Scenario:
        """Any scenario with this key can speak for all that share it."""
        return self._by_key[key][0]

    def file(self, name: str, job: Job) -> str:
        """One of FILES, in the job's replicate."""
        stage, pattern = FILES[name]
        return pattern.format(key=self._by_key[job[1]][1][stage], replicate=job[2])

    def cost(self, stage: str, key: str) -> Cost:
        """Of one job."""
        scenario = self.scenario(key)
        if scenario.name not in self._costs:
            self._costs[scenario.name] = costs(scenario)
        return self._costs[scenario.name][stage]

    def exists(self, name: str, job: Job) -> bool:
        """Whether the folder holds that file."""
        return (self.folder / self.file(name, job)).exists()

    @cached_property
    def pending(self) -> set[Job]:
        """Those that were `unfinished` at first."""
        return self.unfinished()

    def unfinished(self) -> set[Job]:
        """The jobs that lead to a missing summary."""
        waiting = [job for job in self.replicates if not self.exists("summary", job)]
        found = set(waiting)
        while waiting:
            job = waiting.pop()
            for name in INPUTS[job[0]]:
                stage = FILES[name][0]
                maker = (stage, self._by_key[job[1]][1][stage], job[2])
                if maker not in found and not self.exists(name, job):
                    found.add(maker)
                    waiting.append(maker)
        return found

    def save_jobs(self) -> None:
        """Write what the jobs of each stage and key are given."""
        for key, (scenario, keys) in self._by_key.items():
            stage, path = next(s for s in STAGES if keys[s] == key), self.folder / JOB_FILE.format(key=key)
            text = json.dumps(stage_job(scenario, stage))
            if not path.exists() or path.read_text(encoding="utf-8") != text:
                with atomic(path) as draft:
                    draft.write_text(text, encoding="utf-8")

    def threads(self, job: Job, cores: int) -> int:
        """Replicates run side by side. Those of a last round that would leave cores idle share them all."""
        left = len(self.replicates) % cores
        last = (other for other in self.replicates[len(self.replicates) - left :] if other[2] == job[2])
        return cores // left if any(self._by_key[key][1][job[0]] == job[1] for _, key, _ in last) else 1

    def bundle(self, stages: tuple[str, ...], slots: int) -> int:
        """How many histories, or populations with their fits, go into one Slurm job."""
        jobs = [job for job in self.pending if job[0] in stages]
        count = max(
            1, len({self.file("history" if "history" in stages else "population", job) for job in jobs})
        )
        seconds = sum(self.cost(stage, key).seconds for stage, key, _ in jobs) / count
        return max(1, min(int(BUNDLE_SECONDS / max(seconds, 1)), count // slots))

    def estimate(self, cores: int) -> str:
        """For a dry run."""
        counts = Counter(job[:2] for job in self.pending)
        lines = [f"{'Stage':<12}{'Jobs':>8}{'CPU hours':>12}{'Peak GB':>10}"]
        rows = {stage: [(n, self.cost(*k)) for k, n in counts.items() if k[0] == stage] for stage in STAGES}
        rows["total"] = everything = [part for parts in rows.values() for part in parts]
        for stage, parts in rows.items():
            hours = sum(n * cost.seconds for n, cost in parts) / 3600
            peak = max((cost.memory_mb for _, cost in parts), default=0) / 1000
            lines.append(f"{stage:<12}{sum(n for n, _ in parts):>8,}{hours:>12,.2f}{peak:>10.1f}")
        large = [(n, cost.large_mb / 1000) for n, cost in everything]
        most = sum(n * size for n, size in large)
        passing = min(most, 2 * cores * max((size for _, size in large), default=0))
        done = sum(job not in self.pending for job in self.replicates)
        lines += [
            f"Replicates: {done:,} of {len(self.replicates):,} are finished.",
            f"Disk: {sum(n * cost.lasting_mb for n, cost in everything) / 1000:,.2f} GB more will stay. "
            f"Histories and genotypes take about {passing:,.2f} GB meanwhile, "
            f"or {most:,.2f} GB if all are kept.",
        ]
        return "\n".join(["Estimate of the work that is left, without the report", *lines])
