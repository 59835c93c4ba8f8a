# The study that `snakemake` runs here. docs/settings.md explains the settings.
# Results go to results/NAME unless --out is given.
name: "bermann2021"
# simulated or field: Bermann et al. (2021). mastitis: Parker Gaddis et al. (2015). null: no paper.
paper: "simulated"
# With the number of the replicate, it fixes every random draw.
seed: 1
# Each has its own genome, history and population.
replicates: 5
# Set this and replicates: 1 to rerun one replicate alone.
first_replicate: 1
# Keep each population's genotypes under work/ after its fits.
keep_genotypes: false
# Keep each history under work/, so that a scenario added later need not simulate it again.
keep_histories: false

# Chromosomes and loci.
genome:
  # chicken, cattle, pig, sheep, salmon, a CSV file with the column bp or cM, or a list of cM.
  karyotype: "chicken"
  # physical takes 1 cM per Mb of a karyotype's bp; genetic takes its cM.
  map: "physical"
  # SNP, at random positions.
  snps: 41989
  # QTL, at random positions. They are not on the SNP panel.
  qtl: 9505
  # Stop if a smaller share of the SNP or of the QTL segregates in the founders.
  min_segregating: 0.5

# The random-mating population that the founders come from.
history:
  # rescaled merges old generations; exact breeds every animal; coalescent uses msprime.
  engine: "rescaled"
  # Pairs of [generation, animals], from generation 0. The size is linear in between.
  sizes: [[0, 50000], [1000, 5000]]
  # Recurrent mutation per locus and generation, in the history only.
  mutation_rate: 2.5e-05

# The liability and its threshold.
trait:
  # Of the liability, in the founders, where its variance is 1.
  heritability: 0.3
  # The share of each generation that dies: those of lowest liability.
  incidence: 0.07
  # The distribution of QTL effects: gamma, normal or uniform. Signs are random.
  effects: "gamma"
  # The shape of the gamma distribution.
  gamma_shape: 0.4
  # One draw for each locus; or for each allele, as in QMSim.
  effects_per: "allele"

# The recorded population, in overlapping generations.
breeding:
  # Sires in each generation. They share the dams equally, at random.
  sires: 10
  # Dams in each generation.
  dams: 4500
  # Offspring per dam and generation.
  litter_size: 1
  # Generations after the founders. The last is focal.
  generations: 10
  # The share of sires that the best young survivors replace in each generation.
  sire_replacement: 0.25
  # The same for dams.
  dam_replacement: 0.25
  # up makes a quarter of 10 sires 3; down makes it 2.
  round_half: "up"
  # ebv (BLUP of the liability), tm, tmg, phenotype, tbv, random, one of models, or module:function.
  selection: "ebv"

# Who has SNP genotypes.
genotyping:
  # How many of the last generations are genotyped. 0 leaves out TMG.
  generations: 3
  # all, survivors, candidates (those that may breed), or selected: the new parents, then the next best.
  who: "all"
  # How many of those, drawn at random unless selected. null is all of them, or the new parents alone.
  per_generation: null

# The threshold models TM and TMG.
fit:
  # ep (expectation propagation) or mcmc (exact sampling, and slower).
  method: "ep"
  # On the probit scale. null estimates it from the whole data.
  genetic_variance: null
  # SNP with a lower minor allele frequency are left out.
  maf: 0.05
  # Where G is centred: on the base population, or at the observed frequencies as in the papers.
  frequencies: "observed"
  # Of the genomic model: auto, pedigree, or joint as in the papers.
  variances_from: "joint"
  # The share of A22 in G.
  blend: 0.05
  # Whether a G at the observed frequencies is scaled to the means of A22.
  tune: true

# Scenarios: a grid of settings, or a list of named scenarios and grids.
# sweep:
#   trait.heritability: [0.1, 0.3]
