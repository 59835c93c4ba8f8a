# By incidence and heritability, when is a linear model on 0/1 good enough?
paper: null
replicates: 10
genome: {karyotype: sheep, snps: 0, qtl: 1000}
history:
  sizes: [[0, 2000], [100, 2000]]
traits:
  healthy: {kind: binary, herd: 0.2}
breeding: {sires: 40, dams: 1000, litter_size: 2, herds: 20, generations: 4, selection: tm}
genotyping: {generations: 0}
models:
  threshold: {trait: "healthy:binary"}
  linear: {trait: healthy}
  linear at true variances: {trait: healthy, variance: simulated}
sweep:
  traits.healthy.incidence: [0.03, 0.1, 0.4]
  traits.healthy.heritability: [0.05, 0.2, 0.5]
