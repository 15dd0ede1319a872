Collections:
  - Name: Few-shot detection by online calibration
    Metadata:
      Training Data: [PASCAL VOC, COCO]
      Architecture: [Faster R-CNN, FPN, Squeeze-and-excitation]
    Paper:
      Title: Few-shot object detection via online inferential calibration
    README: configs/few_shot/README.md

Models:
  - Name: faster-rcnn_r101-afpn_110k_coco-base
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/faster-rcnn_r101-afpn_110k_coco-base.py
  - Name: faster-rcnn_r101-afpn_18k_voc-base
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/faster-rcnn_r101-afpn_18k_voc-base.py
  - Name: faster-rcnn_r101_110k_coco-base
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/faster-rcnn_r101_110k_coco-base.py
  - Name: faster-rcnn_r101_18k_voc-base
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/faster-rcnn_r101_18k_voc-base.py
  - Name: fsoic_r101_coco
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/fsoic_r101_coco.py
  - Name: fsoic_r101_no-attention_voc
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/fsoic_r101_no-attention_voc.py
  - Name: fsoic_r101_no-calibration_voc
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/fsoic_r101_no-calibration_voc.py
  - Name: fsoic_r101_no-extra-proposals_voc
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/fsoic_r101_no-extra-proposals_voc.py
  - Name: fsoic_r101_unfreezing-only_voc
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/fsoic_r101_unfreezing-only_voc.py
  - Name: fsoic_r101_voc
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/fsoic_r101_voc.py
  - Name: tfa_r101_coco
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/tfa_r101_coco.py
  - Name: tfa_r101_voc
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/tfa_r101_voc.py
  - Name: faster-rcnn_r18-afpn_8e_voc-small-base
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/small/faster-rcnn_r18-afpn_8e_voc-small-base.py
  - Name: faster-rcnn_r18_8e_voc-small-base
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/small/faster-rcnn_r18_8e_voc-small-base.py
  - Name: fsoic_r18_600_voc-small
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/small/fsoic_r18_600_voc-small.py
  - Name: tfa_r18_4k_voc-small
    In Collection: Few-shot detection by online calibration
    Config: configs/few_shot/small/tfa_r18_4k_voc-small.py
