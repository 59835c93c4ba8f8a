# A stand-in for the private data of Parker Gaddis et al. (2015): mastitis and somatic cell score in the
# daughters of 10,549 sires. The defaults of `dairy` and `comparison` are the paper's counts and variances.
paper: mastitis
replicates: 1
# The two panels are chosen from these SNP.
genome: {karyotype: cattle, map: genetic, snps: 400000, qtl: 2000}
# Our guess at a dairy breed: a long decline to an effective size of 100, then a large base generation.
history:
  sizes: [[0, 3000], [900, 1000], [990, 200], [1000, 100], [1001, 3000]]
# This heritability is a sire variance of 0.02.
trait: {heritability: 0.0551724, incidence: 0.105}
fit: {frequencies: observed, variances_from: joint, omega: 0.4}  # the paper's single-step method
