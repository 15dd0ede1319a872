Import:
  - configs/incremental/metafile.yml
