# In: nothing; the theory needs no data and no GPU.
# Out: the paper's Figures 1, 6 and 22, and results/figures/theory-*.


rule theory:
    input:
        figures=schedule.theory_targets(),


rule theory_figure:
    output:
        pdf=schedule.results.figure("{figure}", "pdf"),
        png=report(
            schedule.results.figure("{figure}", "png"),
            caption="../report/figure.rst",
            category="theory",
            labels={"name": "{figure}"},
        ),
        table=schedule.results.figure("{figure}", "csv"),
    log:
        LOGS / "figure/{figure}.log",
    wildcard_constraints:
        figure=schedule.pattern(schedule.theory_figures),
    retries: 0
    localrule: True
    params:
        script=script("theory_figure"),
        caption=schedule.caption,
    message:
        "theory_figure writes {output.pdf}"
    shell:
        "{params.script} {log:q} {wildcards.figure:q}"
