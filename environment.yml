# From a checkout:  conda env create -f environment.yml && conda activate advgraph && advgraph book
name: advgraph
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip: # conda-forge's builds of the libraries can lag behind the versions that are needed
      - -e .
      - jupyterlab
