rule history:
    output:
        (str if STUDY.settings.keep_histories else temp)(FILES["history"]),
    log:
        "logs/history/{key}/{replicate}.log",
    threads: get_threads("history")
    resources:
        mem_mb=get_memory("history"),
        runtime=get_runtime("history"),
    priority: 0
    message:
        "History, replicate {wildcards.replicate}"
    shell:
        STEP
