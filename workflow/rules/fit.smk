rule fit:
    input:
        get_inputs("fit"),
    output:
        FILES["evaluations"],
    log:
        "logs/fit/{key}/{replicate}.log",
    params:
        settings=get_settings("fit"),
    threads: get_threads("fit")
    resources:
        mem_mb=get_memory("fit"),
        runtime=get_runtime("fit"),
    priority: 2
    message:
        "Threshold models, replicate {wildcards.replicate}"
    shell:
        STEP
