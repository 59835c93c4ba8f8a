# The broiler study with parents chosen at random, where the variance and the LR accuracy should be right.
replicates: 10
breeding: {selection: random}
trait: {effects_per: allele, lethal: false}  # that the dead cannot breed would be selection too
fit: {frequencies: observed, variances_from: joint}  # the paper's single-step method
sweep:
  trait.heritability: [0.1, 0.3]
  trait.incidence: [0.07, 0.2]
