# Where can the LR method be trusted? The broiler study at full size, varied.
trait: {effects_per: allele}
fit: {frequencies: observed, variances_from: joint}  # the paper's single-step method
sweep:
  # The paper gives neither the unit of its chromosome lengths nor how a quarter of 10 sires is rounded.
  - {name: physical-map-3-sires, replicates: 10}
  - {name: physical-map-2-sires, replicates: 10, breeding.round_half: down}
  - {name: genetic-map-3-sires, replicates: 10, genome.map: genetic}
  - {name: genetic-map-2-sires, replicates: 10, genome.map: genetic, breeding.round_half: down}
  - {name: no-selection, replicates: 10, breeding.selection: random, trait.lethal: false}
  - {name: natural-selection, replicates: 10, breeding.selection: random}
  - {name: selection-on-tm, replicates: 10, breeding.selection: tm}
  - grid:
      trait.heritability: [0.05, 0.1, 0.2, 0.3, 0.5]
      trait.incidence: [0.02, 0.07, 0.2]
  # When half die, the surviving daughters are too few to replace a quarter of the dams.
  - name: half-die
    breeding.dam_replacement: 0.2
    grid:
      trait.heritability: [0.05, 0.1, 0.2, 0.3, 0.5]
      trait.incidence: [0.5]
