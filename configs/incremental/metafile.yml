Collections:
  - Name: Incremental detection by border distance
    Metadata:
      Training Data: [PASCAL VOC, COCO]
      Architecture: [YOLOv3, CBAM]
    Paper:
      Title: Incremental Object Detection Method Based on Border Distance Measurement
    README: configs/incremental/README.md

Models:
  - Name: yolov3_d53_140e_coco-base
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_140e_coco-base.py
  - Name: yolov3_d53_cbam_ciou_30e-40e_coco
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_cbam_ciou_30e-40e_coco.py
  - Name: yolov3_d53_140e_voc07-base
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_140e_voc07-base.py
  - Name: yolov3_d53_140e_voc0712-base
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_140e_voc0712-base.py
  - Name: yolov3_d53_cbam_all-labels_30e-40e_voc07-paper
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_cbam_all-labels_30e-40e_voc07-paper.py
  - Name: yolov3_d53_cbam_ciou_30e-40e_voc07-paper
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_cbam_ciou_30e-40e_voc07-paper.py
  - Name: yolov3_d53_cbam_ciou_30e-40e_voc07
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_cbam_ciou_30e-40e_voc07.py
  - Name: yolov3_d53_ciou_30e-40e_voc07-paper
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_ciou_30e-40e_voc07-paper.py
  - Name: yolov3_d53_diou_30e-40e_voc07-paper
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_diou_30e-40e_voc07-paper.py
  - Name: yolov3_d53_giou_30e-40e_voc07-paper
    In Collection: Incremental detection by border distance
    Config: configs/incremental/yolov3_d53_giou_30e-40e_voc07-paper.py
  - Name: yolov3_mbv2_20e_voc-small-base
    In Collection: Incremental detection by border distance
    Config: configs/incremental/small/yolov3_mbv2_20e_voc-small-base.py
  - Name: yolov3_mbv2_cbam_all-labels_4e-6e_voc-small
    In Collection: Incremental detection by border distance
    Config: configs/incremental/small/yolov3_mbv2_cbam_all-labels_4e-6e_voc-small.py
  - Name: yolov3_mbv2_cbam_ciou_4e-6e_voc-small
    In Collection: Incremental detection by border distance
    Config: configs/incremental/small/yolov3_mbv2_cbam_ciou_4e-6e_voc-small.py
  - Name: yolov3_mbv2_ciou_4e-6e_voc-small
    In Collection: Incremental detection by border distance
    Config: configs/incremental/small/yolov3_mbv2_ciou_4e-6e_voc-small.py
  - Name: yolov3_mbv2_finetune_10e_voc-small
    In Collection: Incremental detection by border distance
    Config: configs/incremental/small/yolov3_mbv2_finetune_10e_voc-small.py
