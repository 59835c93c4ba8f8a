# Does the two-trait model remove the bias and the excess variance that selection on growth causes?
# The parameters are our choice, within the range that is usual for a sire line.
paper: null
replicates: 10
genome: {karyotype: pig, snps: 0, qtl: 2000}
history:
  sizes: [[0, 2000], [200, 1000]]
traits:
  survival: {kind: binary, incidence: 0.2, heritability: 0.1, maternal: 0.05, litter: 0.08, lethal: true}
  growth: {kind: linear, heritability: 0.35, litter: 0.05, recorded: survivors}
correlations:
  genetic: {survival:growth: 0.5, survival:survival_maternal: -0.2}
breeding:
  sires: 25
  dams: 250
  litter_size: 12
  generations: 5
  sire_replacement: 1
  dam_replacement: 0.5
  selection: tm
  index: {growth: 1, survival: 0.25, survival_maternal: 0.25}
  sons_per_litter: 1
  sons_per_sire: 4
genotyping: {generations: 0}
models:
  one-trait: {trait: "survival:binary"}
  two-trait: {}
  two-trait at true variances: {variance: simulated}
