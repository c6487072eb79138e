# Figure 6(a) of Zhang et al. 2023: how SAM depends on k and on the similarity threshold. 54 runs.
notebook: one_attack
parameters:
  dataset: cora
  method: sam
  budget: 0.1
  queries: 100
grid:
  k: [10, 20, 30, 40, 50, 70]
  similarity_lambda: [-0.5, 0.0, 0.5]
  seed: [0, 1, 2]
