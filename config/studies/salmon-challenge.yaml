# Sibs are challenged with a disease, and the candidates are not. Does genotyping the dead pay?
# The parameters are our choice.
paper: null
replicates: 16
genome: {karyotype: salmon, snps: 6000, qtl: 1000}
history:
  sizes: [[0, 2000], [200, 200], [201, 400]]
traits:
  survival: {kind: binary, incidence: 0.5, heritability: 0.3, recorded: sibs, lethal: true}
breeding:
  sires: 30
  dams: 60
  litter_size: 36
  sibs: 0.67
  generations: 3
  sire_replacement: 1
  dam_replacement: 1
  selection: tmg
  sons_per_litter: 2
  daughters_per_litter: 4
genotyping: {generations: 3}
models:
  pedigree: {}
  single-step: {genotypes: true}
sweep:
  - {name: survivors, genotyping.who: survivors}  # the candidates and the surviving sibs
  - {name: the-dead-too, genotyping.who: all}
  - {name: no-sibs, genotyping.who: candidates}
