rule fit:
    input:
        get_inputs("fit"),
    output:
        FILES["evaluations"],
    log:
        "logs/fit/{key}/{replicate}.log",
    threads: get_threads("fit")
    resources:
        mem_mb=get_memory("fit"),
        runtime=get_runtime("fit"),
    priority: 2
    message:
        "Models, replicate {wildcards.replicate}"
    shell:
        STEP
