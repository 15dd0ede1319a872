_base_ = './fsoic_r101_voc.py'

model = dict(
    train_cfg=dict(
        rpn_proposal=dict(max_per_img=1000),
        rcnn=dict(
            assigner=dict(pos_iou_thr=0.5, neg_iou_thr=0.5, min_pos_iou=0.5), sampler=dict(num=512)
        ),
    ),
    test_cfg=dict(rpn=dict(nms_pre=1000, max_per_img=1000)),
)
