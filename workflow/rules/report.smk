rule report:
    input:
        [PLAN.file("summary", job) for job in PLAN.replicates],
    output:
        [
            report(
                name,
                caption=str(Path.cwd() / products.caption_file(name)),
                category="Figures" if name.endswith(".png") else "Tables and report",
                labels={"file": Path(name).name},
            )
            for name in products.products(STUDY)
        ],
        touch(products.done_file(STUDY)),
    log:
        products.REPORT_LOG,
    params:
        study=str(stages.study_file(STUDY)),
    threads: 1
    resources:
        mem_mb=1000,
    localrule: True
    message:
        "Tables, figures and report"
    shell:
        "{PYTHON:q} -P -m simlib.runner.steps report {params.study:q} 2> {log:q}"
