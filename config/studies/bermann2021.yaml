# Broiler mortality: Tables 1 and 2 of Bermann et al. (2021), J Anim Breed Genet 138:4-13.
# Every other default is this study's. `threshbreed init bermann2021 FILE.yaml` writes them all out.
name: bermann2021
trait: {effects_per: allele}  # as QMSim, which the paper used
fit: {frequencies: observed, variances_from: joint}  # the paper's single-step method
