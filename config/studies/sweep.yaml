# Where can the LR method be trusted? The broiler study at full size, varied, and fitted with default options.
trait: {effects_per: allele}
sweep:
  # The paper gives neither the unit of its chromosome lengths nor how a quarter of 10 sires is rounded.
  # These readings are held against its tables, so they take its single-step method.
  - name: physical-map-3-sires
    replicates: 10
    fit: &as-in-the-paper {frequencies: observed, variances_from: joint}
  - {name: physical-map-2-sires, replicates: 10, fit: *as-in-the-paper, breeding.round_half: down}
  - {name: genetic-map-3-sires, replicates: 10, fit: *as-in-the-paper, genome.map: genetic}
  - {name: genetic-map-2-sires, replicates: 10, fit: *as-in-the-paper, genome.map: genetic, breeding.round_half: down}
  - {name: no-selection, replicates: 10, breeding.selection: random, trait.lethal: false}
  - {name: natural-selection, replicates: 10, breeding.selection: random}
  - {name: selection-on-tm, replicates: 10, breeding.selection: tm}
  - {name: selection-on-tm-joint, replicates: 10, fit: *as-in-the-paper, breeding.selection: tm}
  - grid:
      trait.heritability: [0.05, 0.1, 0.2, 0.3, 0.5]
      trait.incidence: [0.02, 0.07, 0.2]
  # When half die, the surviving daughters are too few to replace a quarter of the dams.
  - name: half-die
    breeding.dam_replacement: 0.2
    grid:
      trait.heritability: [0.05, 0.1, 0.2, 0.3, 0.5]
      trait.incidence: [0.5]
  - name: genotyped
    replicates: 10
    grid:
      genotyping.who: [all, survivors, selected]
      breeding.selection: [random, tm, ebv]
