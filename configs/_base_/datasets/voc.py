# PASCAL VOC as the devkit unpacks. Each method adds its own pipelines.
data_root = 'data/VOCdevkit'

task = dict(
    all_classes=[
        'aeroplane', 'bicycle', 'bird', 'boat', 'bottle', 'bus', 'car', 'cat', 'chair', 'cow',
        'diningtable', 'dog', 'horse', 'motorbike', 'person', 'pottedplant', 'sheep', 'sofa',
        'train', 'tvmonitor',
    ],
    # The few-shot splits of Kang et al. (2019).
    novel_splits=[
        ['bird', 'bus', 'cow', 'motorbike', 'sofa'],
        ['aeroplane', 'bottle', 'cow', 'horse', 'sofa'],
        ['boat', 'cat', 'motorbike', 'sheep', 'sofa'],
    ],
)  # fmt: skip

# One image a batch: padding to a batch-mate's size would change what attention pools.
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='AnnotationDataset', ann_file='VOC2007/ImageSets/Main/test.txt', test_mode=True
    ),
)
test_dataloader = val_dataloader
val_evaluator = dict(type='OldNewVOCMetric', eval_mode='11points')
test_evaluator = val_evaluator
