Import:
  - configs/branch/metafile.yml
  - configs/incremental/metafile.yml
  - configs/few_shot/metafile.yml
