# conda-forge's TensorFlow: the benchmark's peer and exporter, and the C ABI's reference.
name: rillet-oracle
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.13
  - tensorflow-cpu ==2.19.1
  - libtensorflow ==2.19.1
  - keras >=3.8,<4
