# A stand-in for the private data behind Table 3 of Bermann et al. (2021). From the paper: 186,596 records,
# 7.2% mortality, heritability 0.14, and 18,047 selected survivors genotyped at 39,102 SNP, which are a quarter
# of the last generation. The rest is our guess: 20 generations of 9,332 birds, 100 sires, selection on TM.
paper: field
replicates: 2
genome: {snps: 39102}
trait: {heritability: 0.14, incidence: 0.072}
breeding: {sires: 100, dams: 2333, litter_size: 4, generations: 20, selection: tm}
genotyping: {generations: 8, per_generation: 2256}
fit: {frequencies: observed, variances_from: joint}  # the paper's single-step method
sweep:
  - {name: selected-survivors, genotyping.who: selected}
  # As many genotypes, but of random birds, the dead included.
  - {name: random-birds, genotyping.who: all}
