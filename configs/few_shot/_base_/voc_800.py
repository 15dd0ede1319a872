_base_ = ['../../_base_/datasets/voc.py', './pipelines_800.py']

train_dataloader = dict(
    dataset=dict(
        ann_file=['VOC2007/ImageSets/Main/trainval.txt', 'VOC2012/ImageSets/Main/trainval.txt']
    )
)
val_dataloader = dict(dataset=dict(pipeline=_base_.test_pipeline))
test_dataloader = val_dataloader
