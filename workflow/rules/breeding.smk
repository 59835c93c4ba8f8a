rule breeding:
    input:
        get_inputs("breeding"),
    output:
        FILES["population"],
        (str if STUDY.settings.keep_genotypes else temp)(FILES["genotypes"]),
    log:
        "logs/breeding/{key}/{replicate}.log",
    threads: get_threads("breeding")
    resources:
        mem_mb=get_memory("breeding"),
        runtime=get_runtime("breeding"),
    priority: 1
    message:
        "Breeding, replicate {wildcards.replicate}"
    shell:
        STEP
