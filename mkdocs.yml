site_name: jaxkernels
site_dir: build/site
theme:
  name: readthedocs
  navigation_depth: 2
hooks: [tools/manual_hooks.py]
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions:
  - toc: { permalink: true }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
nav:
  - index.md
  - installing.md
  - tutorial.md
  - support.md
  - How to:
      - Speed up a program: fusion.md
      - Speed it up on a GPU: fusion_on_cuda.md
      - Deploy: deploying.md
      - Export: export.md
      - Run outside Python: runner.md
      - Write a C++ or CUDA kernel: extending.md
      - Write a Triton kernel: triton.md
      - Find out why it is slow or fails: troubleshooting.md
  - Operations:
      - usage.md
      - decompositions.md
      - eigenproblems.md
      - matrix_functions.md
      - structured.md
      - control.md
      - matmul.md
      - small_products.md
      - fft.md
  - performance.md
  - Reference:
      - reference/jaxkernels.md
      - reference/linalg.md
      - reference/scipy.md
      - reference/lax.md
      - reference/fft.md
      - reference/export.md
      - reference/extend.md
      - targets.md
  - development.md
