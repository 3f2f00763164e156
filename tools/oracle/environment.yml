# Real TensorFlow, kept apart from the build: the source of fixtures and the benchmark's peer.
name: rillet-oracle
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.13
  - tensorflow-cpu ==2.19.1
  - libtensorflow ==2.19.1
  - keras >=3.8,<4
  - scikit-learn >=1.5,<2
