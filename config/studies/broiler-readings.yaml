# Which reading of Bermann et al. (2021) gives its genetic variance of 0.21? The pedigree model alone.
paper: null
genome: {snps: 0}
trait: {effects_per: allele}
genotyping: {generations: 0}
models:
  TM: {}
sweep:
  - {name: as-built}
  - {name: variance-held, models.TM.variance: {genetic: 0.21}}
  - {name: culled-by-age, breeding.culling: age}
  - {name: no-generation-effect, models.TM.fixed: []}
  - {name: towards-the-rare-category, breeding.direction: low, trait.lethal: false}
