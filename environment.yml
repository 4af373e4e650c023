# A GPU workstation: conda env create -f environment.yml && conda activate gpuclust
name: gpuclust
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - cuda-version=13  # or 12, if nvidia-smi shows that
  - cupy>=14
  - numba-cuda>=0.22
  - array-api-compat>=1.11
  - jinja2>=3.1
  - matplotlib-base>=3.9
  - numba>=0.60
  - numpy>=2.0
  - pandas>=2.2
  - psutil>=5.9
  - python-duckdb>=1.3
  - rich>=13.7
  - scikit-learn>=1.6
  - scipy>=1.13
  - typer>=0.16
  - pip
  - pip:
      - .
