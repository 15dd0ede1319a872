Import:
  - configs/incremental/metafile.yml
  - configs/few_shot/metafile.yml
