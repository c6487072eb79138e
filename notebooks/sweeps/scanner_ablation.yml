# Each step from the paper's model to the scanner, at two lengths of training and five seeds.
# Run the chapter once first, or the first runs will each extract the same windows.
notebook: building_the_scanner
parameters:
  seeds: [0, 1, 2, 3, 4]
grid:
  variants:
    - paper
    - attention pooling
    - region nodes
    - node labels
    - with certainty
    - without boxes
    - without boxes or messages
  epochs: [15, 45]
