rule validation:
    input:
        get_inputs("validation"),
    output:
        FILES["summary"],
    log:
        "logs/validation/{key}/{replicate}.log",
    threads: 1
    resources:
        mem_mb=get_memory("validation"),
        runtime=get_runtime("validation"),
    priority: 3
    message:
        "LR statistics, replicate {wildcards.replicate}"
    shell:
        STEP
