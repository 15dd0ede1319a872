Collections:
  - Name: Steps
    README: docs/branch.md

Models:
  - Name: yolov3_mbv2_branch_voc-small
    In Collection: Steps
    Config: configs/branch/yolov3_mbv2_branch_voc-small.py
  - Name: faster-rcnn_r18_branch-shots_voc-small
    In Collection: Steps
    Config: configs/branch/faster-rcnn_r18_branch-shots_voc-small.py
