# COCO 2014, with train and val images in one folder and TFA's two splits of them.
_base_ = ['../../_base_/datasets/coco.py', './pipelines_800.py']

train_dataloader = dict(
    dataset=dict(
        ann_file='cocosplit/datasplit/trainvalno5k.json', data_prefix=dict(img='trainval2014')
    )
)
val_dataloader = dict(
    dataset=dict(
        ann_file='cocosplit/datasplit/5k.json',
        data_prefix=dict(img='trainval2014'),
        pipeline=_base_.test_pipeline,
    )
)
test_dataloader = val_dataloader
