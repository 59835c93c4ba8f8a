"""The checked study, and how a job finds its settings, its inputs and its resources.

A stage's files lie in work/STAGE/KEY/, where KEY is a hash of only the settings and code that it depends on.
"""

import atexit
import csv
import sys
from pathlib import Path

from simlib.errors import InputError
from simlib.runner import products
from simlib.runner import stages
from simlib.runner.plan import Plan
from simlib.runner.scenarios import Study

try:
    STUDY = Study.from_config(config)
except InputError as error:
    print(f"threshbreed: {error}", file=sys.stderr)
    sys.exit(2)

# A cluster's job is not told of --directory. It starts there, and finds the study that `onstart` saved.
if workflow.is_main_process or not stages.study_file(STUDY).exists():

    workdir: f"results/{STUDY.settings.name}"


PYTHON = sys.executable
PLAN = Plan(STUDY, Path.cwd())
FILES = {name: pattern for name, (_, pattern) in stages.FILES.items()}
LASTING = {"breeding": "population", "fit": "evaluations", "validation": "summary"}
CORES = workflow.resource_settings.cores or 1
STEP = (
    "{PYTHON:q} -P -m simlib.runner.steps {rule} "
    + stages.JOB_FILE.format(key="{wildcards.key}")
    + " {wildcards.replicate} {input:q} {output:q} 2> {log:q}"
)

if workflow.is_main_process:
    for refusal in STUDY.refusals:
        logger.warning(refusal)
    if workflow.output_settings.dryrun:
        atexit.register(print, PLAN.estimate(CORES))  # below Snakemake's list of jobs


wildcard_constraints:
    key="[0-9a-f]+",
    replicate=r"\d+",


onstart:
    stages.save_study(STUDY, Path())
    products.withdraw(STUDY, Path())
    PLAN.save_jobs()
    # With a rate limit, Snakemake 9 polls once a second for every job that has ended, and a long sweep's
    # polling comes to take a core. Its default limit is never reached, but has no switch.
    rate = workflow.scheduling_settings.max_jobs_per_timespan
    if rate and (rate.max_jobs, rate.timespan) == (100, 1):
        workflow.scheduler.job_rate_limiter = None


onsuccess:
    products.tidy(STUDY, Path(), workflow.storage_settings.notemp)
    if Path("failures.csv").exists():
        with open("failures.csv", encoding="utf-8", newline="") as file:
            if failed := len(list(csv.DictReader(file))):
                logger.warning(f"Replicates that could not be fitted: {failed}. See failures.csv")


def get_inputs(stage):
    """To remake a removed history, Snakemake would rerun all that ever came from it.

    So a finished job asks for a file that nothing makes. It then drops out, and its output counts as given.
    """

    def inputs(w):
        job = (stage, w.key, int(w.replicate))
        forced = workflow.dag_settings.forceall or workflow.dag_settings.forcerun
        if workflow.is_main_process and not forced:
            if job not in PLAN.pending and PLAN.exists(LASTING[stage], job):
                return "work/finished"
        return [PLAN.file(name, job) for name in stages.INPUTS[stage]]

    return inputs


def get_threads(stage):
    return lambda w: PLAN.threads((stage, w.key, int(w.replicate)), CORES) if workflow.is_main_process else 1


def get_memory(stage):
    return lambda w, attempt: PLAN.cost(stage, w.key).memory_limit(attempt)


def get_runtime(stage):
    return lambda w, attempt: PLAN.cost(stage, w.key).time_limit(attempt)
